// @ts-check
// Drawing the timeline: its rows, and over them the critical path, the links and the marked time.

/** More arrows than this would hide what they point at. */
const MAX_ARROWS = 64;

/**
 * @typedef {object} Stage
 * @property {CanvasRenderingContext2D} pen
 * @property {number} width
 * @property {number} height
 * @property {number} gutter
 * @property {number} scale Pixels for a nanosecond.
 * @property {(time: number) => number} xOf It keeps within the plot.
 * @property {(top: number) => number} yOf
 */

/** @type {WeakMap<Label, [string, string]>} The colour of each name, and the theme that it is for. */
const LABEL_COLOURS = new WeakMap();

/** @type {(label: Label) => string} */
function colourOfLabel(label) {
  const known = LABEL_COLOURS.get(label);
  if (known?.[1] === THEME.card) return known[0];
  const colour = colourOf(label.text, label.role === "wait" ? "wait" : label.kind);
  LABEL_COLOURS.set(label, [colour, THEME.card]);
  return colour;
}

/** @type {(pen: CanvasRenderingContext2D, width: number, height: number) => void} */
function drawTimeline(pen, width, height) {
  const { from, to } = timeline;
  const gutter = gutterFor(width);
  const scale = (width - gutter) / (to - from);
  const scrolled = byId("lanes").scrollTop;
  /** @type {Stage} */
  const stage = {
    pen, width, height, gutter, scale,
    xOf: (time) => clamp(gutter + (time - from) * scale, gutter, width),
    yOf: (top) => RULER + top - scrolled,
  };
  const { values, step } = ticks(from, to, (width - gutter) / 130);
  values.forEach((time) => box(pen, THEME.line, Math.floor(stage.xOf(time)), 0, 1, height));
  groupsBetween(scrolled, scrolled + height).forEach((group) => drawGroup(stage, group));

  pen.save();
  pen.beginPath();
  pen.rect(gutter, RULER, width - gutter, height - RULER);
  pen.clip();
  if (timeline.showsPath) drawPath(stage);
  drawSelection(stage);
  pen.restore();

  box(pen, THEME.card, 0, 0, width, RULER);
  for (const time of values) {
    box(pen, THEME.line, Math.floor(stage.xOf(time)), 4, 1, RULER - 4);
    write(pen, THEME.muted, moment(time, step), stage.xOf(time) + 5, RULER / 2);
  }
  box(pen, THEME.line, 0, RULER - 1, width, 1);
  box(pen, THEME.line, gutter - 1, 0, 1, RULER);
  drawMark(stage);
}

/** @type {(stage: Stage, group: Group) => void} */
function drawGroup(stage, group) {
  const { pen, width, height, gutter, yOf } = stage;
  const isNarrow = gutter < 100;
  const y = yOf(group.top);
  box(pen, THEME.stripe, 0, y, width, ROW);
  box(pen, THEME.line, 0, y, width, 1);
  write(pen, THEME.muted, group.isFolded ? "▸" : "▾", isNarrow ? 4 : 10, y + ROW / 2 + 1);
  pen.font = `600 11px ${THEME.font}`;
  write(pen, THEME.text, qualified(group.process, group.name), isNarrow ? 16 : 22, y + ROW / 2 + 1, width - 24);
  pen.font = `11px ${THEME.font}`;
  for (const lane of group.lanes) {
    const top = yOf(lane.top);
    if (lane.top < 0 || top > height || top + lane.depth * ROW < RULER) continue;
    const indent = isNarrow ? 4 : 22;
    write(pen, THEME.muted, lane.names[Number(isNarrow)], indent, top + ROW / 2, gutter - indent - 3);
    box(pen, THEME.line, gutter - 1, top, 1, lane.depth * ROW);
    drawLane(stage, lane, top);
  }
}

/**
 * The excerpt fills its own time, and the overview the rest.
 * @type {(stage: Stage, lane: Lane, top: number) => void}
 */
function drawLane(stage, lane, top) {
  const { from, to } = timeline;
  const [first, last] = closeUp && lane.closeRows ? [clamp(closeUp.from, from, to), clamp(closeUp.to, from, to)] : [to, to];
  /** @type {[Row[], Span][]} */
  const stretches = [[lane.rows, { from, to: first }], [lane.closeRows ?? [], { from: first, to: last }], [lane.rows, { from: last, to }]];
  for (const [rows, span] of stretches.filter(([, span]) => span.from < span.to)) {
    rows.forEach((row, depth) => drawRow(stage, row, top + depth * ROW, span));
    if (rows === lane.rows && overview.sheet.grain > 0) drawSightings(stage, lane, top + lane.depth * ROW, span);
  }
}

/** @type {(stage: Stage, row: Row, y: number, span: Span) => void} */
function drawRow(stage, { slices, before }, y, { from, to }) {
  const { pen, gutter, scale } = stage;
  /** @type {(time: number) => number} */
  const xOf = (time) => stage.xOf(clamp(time, from, to));
  /** @type {(slice: Slice) => number} */
  const weight = (slice) => (finder.dims(slice.label) ? 0 : slice.inside + 1);
  let index = search(0, slices.length, (each) => slices[each].end >= from);
  while (index < slices.length && slices[index].start <= to) {
    let slice = slices[index];
    let x = xOf(slice.start);
    let length = xOf(slice.end) - x;
    let filled = Math.min(slice.inside / (slice.end - slice.start), 1);
    let next = index + 1;
    if (length < 1) {
      // All that ends within this pixel is drawn as one, as strongly as it fills the pixel.
      x = Math.floor(x);
      length = 1;
      const limit = timeline.from + (x + 1 - gutter) / scale;
      next = search(next, slices.length, (each) => slices[each].end > limit);
      filled = Math.min((before[next] - before[index]) * scale, 1);
      const stride = finder.filter ? 1 : Math.ceil((next - index) / 8);
      for (let other = index; other < next; other += stride) {
        if (weight(slices[other]) > weight(slice)) slice = slices[other];
      }
    }
    drawSlice(pen, slice, [x, y, length], filled);
    index = next;
  }
  pen.globalAlpha = 1;
}

/** @type {(pen: CanvasRenderingContext2D, slice: Slice, place: number[], filled: number) => void} */
function drawSlice(pen, { label, count, isOpen }, [x, y, length], filled) {
  const [top, tall] = label.kind === "idle" ? [y + 3, ROW - 6] : [y + 2, ROW - 3];
  const [isDimmed, isMark] = [finder.dims(label), label.kind === "mark"];
  pen.globalAlpha = isDimmed ? 0.14 : isMark || finder.filter ? 1 : 0.55 + 0.45 * filled;
  box(pen, colourOfLabel(label), x, top, isMark ? Math.max(length, 2) : length - Number(length > 4), tall);
  if (isOpen) {
    pen.globalAlpha = isDimmed ? 0.2 : 1;
    pen.strokeStyle = THEME.alert;
    pen.setLineDash([4, 3]);
    pen.strokeRect(x + 0.5, top + 0.5, length + 2, tall - 1);
    pen.setLineDash([]);
  }
  if (length <= 28) return;
  const name = count > 1 ? `${integer(count)} × …` : isOpen ? `${label.text} (unfinished)` : label.text;
  pen.globalAlpha = isDimmed ? 0.35 : 1;
  const ink = isDimmed ? THEME.text : label.kind === "idle" ? "#10131a" : THEME["slice-text"];
  write(pen, ink, name.slice(0, 400), x + 4, y + ROW / 2 + 1, length - 8);
}

/**
 * Underlines where a search has matches, which summarised slices may hide.
 * @type {(stage: Stage, lane: Lane, bottom: number, span: Span) => void}
 */
function drawSightings({ pen, xOf }, lane, bottom, { from, to }) {
  for (const { slices } of finder.seriesByLane().get(lane) ?? []) {
    for (const { start, end } of slicesIn({ slices, before: [] }, from, to)) {
      const x = xOf(Math.max(start, from));
      box(pen, THEME.alert, x, bottom - 3, Math.max(xOf(Math.min(end, to)) - x, 2), 3);
    }
  }
}

/**
 * The top of a slice's row, or of its group's heading if its lane is hidden.
 * @type {(stage: Stage, slice: Slice) => number | null}
 */
function rowTop({ yOf }, slice) {
  const { top, group } = slice.lane;
  return top >= 0 ? yOf(top + rowIndexOf(slice) * ROW) : group.top >= 0 ? yOf(group.top) : null;
}

/** @type {(stage: Stage, slice: Slice, lineWidth: number) => void} */
function outline(stage, slice, lineWidth) {
  const y = rowTop(stage, slice);
  if (y === null || slice.end < timeline.from || slice.start > timeline.to) return;
  const x = stage.xOf(slice.start);
  Object.assign(stage.pen, { strokeStyle: THEME.text, lineWidth });
  stage.pen.strokeRect(x, y + 1.5, Math.max(stage.xOf(slice.end) - x, 2), ROW - 2);
}

/** @type {(stage: Stage) => void} */
function drawSelection(stage) {
  const { selected, relations } = timeline;
  if (!selected) return;
  for (const { role, slices } of relations?.links ?? []) {
    for (const other of slices.slice(0, MAX_ARROWS)) {
      outline(stage, other, 1);
      if (role === "cause") drawArrow(stage, other, selected);
      if (role === "effect") drawArrow(stage, selected, other);
    }
    if (role === "peer") drawArrivals(stage, slices);
  }
  outline(stage, selected, 2);
}

/**
 * From a launch to its work's start, or from work's end to the end of the wait for it.
 * @type {(stage: Stage, cause: Slice, effect: Slice) => void}
 */
function drawArrow(stage, cause, effect) {
  const { pen, gutter, scale, width } = stage;
  const isLaunch = cause.lane.group.thread !== undefined;
  const times = isLaunch ? [clamp(effect.start - effect.lead, cause.start, cause.end), effect.start] : [cause.end, effect.end];
  const [x1, x2] = times.map((time) => clamp(gutter + (time - timeline.from) * scale, -width, 2 * width));
  const [top1, top2] = [rowTop(stage, cause), rowTop(stage, effect)];
  if (top1 === null || top2 === null) return;
  const down = top2 >= top1 ? 1 : -1;
  const [y1, y2] = [top1 + ROW / 2, top2 + ROW / 2 - down * (ROW / 2 - 1)];
  Object.assign(pen, { strokeStyle: THEME.text, fillStyle: THEME.text, lineWidth: 1.25 });
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.bezierCurveTo(x1, (y1 + y2) / 2, x2, (y1 + y2) / 2, x2, y2 - down * 6);
  pen.stroke();
  pen.beginPath();
  pen.arc(x1, y1, 2.5, 0, 2 * Math.PI);
  pen.moveTo(x2, y2);
  pen.lineTo(x2 - 4, y2 - down * 7);
  pen.lineTo(x2 + 4, y2 - down * 7);
  pen.fill();
}

/**
 * A line across all ranks at the last one's arrival. What lies before it in a collective is waiting.
 * @type {(stage: Stage, parts: Slice[]) => void}
 */
function drawArrivals({ pen, xOf, height }, parts) {
  const last = highest(parts, (part) => part.start);
  if (last < timeline.from || last > timeline.to) return;
  Object.assign(pen, { strokeStyle: THEME.alert, lineWidth: 1.5 });
  pen.setLineDash([5, 3]);
  pen.beginPath();
  pen.moveTo(xOf(last), RULER);
  pen.lineTo(xOf(last), height);
  pen.stroke();
  pen.setLineDash([]);
}

/**
 * The lane that a leg of the critical path runs along. Several streams may share its queue.
 * @type {(leg: LegJson, from: number, to: number) => Lane | undefined}
 */
function laneOfLeg({ process, thread, gpu, queue }, from, to) {
  if (thread !== null) {
    const lanes = GROUPS.get(`${process}.t${thread}`)?.lanes;
    return lanes?.find((lane) => lane.kind === "call") ?? lanes?.[0];
  }
  const all = groupOfGpu(gpu ?? -1)?.lanes ?? [];
  const lanes = all.filter((lane) => (queue === null ? lane.kind === "copy" : lane.kind === "kernel" && lane.queues.has(queue)));
  /** @type {(lane: Lane) => number} */
  const work = (lane) => total(lane.rows, (row) => insideUntil(row, to) - insideUntil(row, from));
  return lanes.sort((one, other) => work(other) - work(one))[0] ?? all[0];
}

/** @type {(stage: Stage) => void} */
function drawPath({ pen, gutter, scale, width, yOf }) {
  pen.beginPath();
  for (const leg of REPORT.critical_path?.legs ?? []) {
    const [from, to] = [leg.start_ns, leg.end_ns].map((ns) => onTimeline(leg.process, ns));
    const lane = laneOfLeg(leg, from, to);
    if (!lane || lane.group.top < 0) continue;
    const y = yOf(lane.top < 0 ? lane.group.top : lane.top) + ROW - 1;
    [from, to].forEach((time) => pen.lineTo(clamp(gutter + (time - timeline.from) * scale, gutter - 9, width + 9), y));
  }
  Object.assign(pen, { strokeStyle: THEME.path, lineWidth: 2, lineJoin: "round" });
  pen.stroke();
}

/** @type {(stage: Stage) => void} */
function drawMark({ pen, xOf, height }) {
  const { marked, from, to } = timeline;
  if (!marked || marked.to < from || marked.from > to) return;
  const [left, right] = [xOf(marked.from), xOf(marked.to)];
  [left, right].forEach((x) => box(pen, THEME.accent, x - 0.5, 0, 1, height));
  pen.globalAlpha = 0.1;
  box(pen, THEME.accent, left, 0, right - left, height);
  pen.globalAlpha = 1;
  const text = duration(marked.to - marked.from);
  const wide = pen.measureText(text).width + 12;
  const x = right - left > wide ? (left + right - wide) / 2 : right + 2;
  box(pen, THEME.accent, x, 3, wide, RULER - 7);
  write(pen, THEME.card, text, x + 6, RULER / 2);
}

/** @type {WeakMap<ReportJson, number[]>} For each column of the strip, how much the GPUs worked. */
const GPU_USE = new WeakMap();

/** @type {(pen: CanvasRenderingContext2D, width: number, height: number) => void} */
function drawWholeRun(pen, width, height) {
  const gutter = gutterFor(width);
  const columns = Math.max(Math.floor((width - gutter) / 2), 1);
  if (GPU_USE.get(REPORT)?.length !== columns) {
    GPU_USE.set(REPORT, Array.from({ length: columns }, (_, column) => {
      const [from, to] = [column, column + 1].map((edge) => partWay(edge / columns));
      return total([...REPORT.gpus.keys()], (gpu) => timeline.working(gpu, from, to)) / REPORT.gpus.length || 0;
    }));
  }
  /** @type {(time: number) => number} */
  const xOf = (time) => gutter + shareOfRun(time) * (width - gutter);
  const length = Math.max(xOf(timeline.to) - xOf(timeline.from), 2);
  box(pen, THEME.wash, xOf(timeline.from), 0, length, height);
  GPU_USE.get(REPORT)?.forEach((share, column) => box(pen, THEME.accent, gutter + 2 * column, height, 2, -share * (height - 6)));
  if (timeline.to - timeline.from < RUN_NS) {
    pen.strokeStyle = THEME.text;
    pen.strokeRect(xOf(timeline.from), 0.5, length, height - 1);
  }
  const title = gutter < 100 ? "Run" : REPORT.gpus.length ? "GPU use, whole run" : "Whole run";
  write(pen, THEME.muted, title, gutter < 100 ? 4 : 12, height / 2);
  box(pen, THEME.line, gutter - 1, 0, 1, height);
}
