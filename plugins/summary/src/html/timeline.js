// The timeline. Slices are packed into rows on which none overlap, so that a row can be searched,
// and drawing it takes time by the pixel and not by the slice.

/**
 * @typedef {{start: number, end: number, label: number, count: number, inside: number}} Slice
 * @typedef {{group: any, top: number, title: string, kind?: string, slices?: Slice[], before?: number[]}} Row
 *   A row without slices is a group's heading. `before` has the time inside all earlier slices.
 */

const GUTTER = 150;
const RULER = 24;
const ROW = 20;
/** Deeper nesting, or more work at once, shares a lane's last row where it fits. */
const MAX_ROWS_IN_LANE = 24;
const SHORTEST_VIEW = 200;
const FIRST_WORK = REPORT.gpus.reduce((first, gpu) => Math.min(first, gpu.start_ns), RUN_END);
const LAST_WORK = highest(REPORT.gpus, (gpu) => gpu.end_ns);
const LABELS = DATA.drawing.labels;

/** @type {(numbers: number[]) => Slice[]} */
function decode(numbers) {
  const slices = [];
  for (let at = 0, start = 0; at < numbers.length; ) {
    start += numbers[at++];
    const [length, code] = [numbers[at++], numbers[at++]];
    const [count, inside] = code % 2 ? [numbers[at++], numbers[at++]] : [1, length];
    slices.push({ start, end: start + length, label: code >> 1, count, inside: Math.min(inside, length) });
  }
  return slices;
}

/**
 * Puts each slice on the first row that has room, which sets nested ones under each other.
 * @type {(slices: Slice[]) => Slice[][]}
 */
function pack(slices) {
  const rows = [];
  for (const slice of slices) {
    const row = rows.find((row) => row.at(-1).end <= slice.start);
    if (row) row.push(slice);
    else if (rows.length < MAX_ROWS_IN_LANE) rows.push([slice]);
    else timeline.hidden += slice.count;
  }
  return rows;
}

/**
 * The time inside a row's slices up to a moment.
 * @type {(row: Row, time: number) => number}
 */
function insideUntil({ slices, before }, time) {
  const index = search(0, slices.length, (each) => slices[each].end > time);
  const slice = slices[index];
  const part = slice && slice.start < time ? (time - slice.start) / (slice.end - slice.start) : 0;
  return before[index] + (part && part * slice.inside);
}

const timeline = {
  /** @type {Row[]} */
  rows: [],
  /**
   * By a GPU's index in the report.
   * @type {Map<number, Row[]>}
   */
  idleRows: new Map(),
  hidden: 0,
  from: RUN_START,
  to: RUN_END,
  /** @type {?{row: number, index: number}} */
  selected: null,
  /** @type {?{from: number, to: number}} */
  marked: null,
  /**
   * By label, whether it is highlighted.
   * @type {?boolean[]}
   */
  matches: null,
  colours: new Map(),
  isDue: false,

  /** @returns {void} */
  start() {
    for (const group of DATA.drawing.groups) {
      this.addRow({ group, title: qualified(group.process, group.name) });
      for (const { kind, name, slices } of group.lanes) {
        const rows = pack(decode(slices)).map((slices, level) => {
          const before = [0];
          for (const slice of slices) before.push(before.at(-1) + slice.inside);
          return this.addRow({ group, title: level ? "" : name, kind, slices, before });
        });
        if (kind === "idle") this.idleRows.set(group.gpu, rows);
      }
    }
    const lanes = byId("lanes");
    const [canvas, spacer] = lanes.children;
    const fit = () => {
      const whole = RULER + this.rows.length * ROW + 4;
      const height = Math.min(whole, Math.floor(innerHeight * 0.62));
      canvas.style.height = `${height}px`;
      spacer.style.height = `${whole - height}px`;
    };
    fit();
    addEventListener("resize", fit);
    this.paint = paintWith(canvas, (...sizes) => this.draw(...sizes));
    this.paintOverview = paintWith(byId("overview"), (...sizes) => this.drawOverview(...sizes));
    this.listen(lanes, canvas);
    // A program may take far longer to start than to do its work.
    const margin = (LAST_WORK - FIRST_WORK) / 50;
    if (margin > 0) this.setView(FIRST_WORK - margin, LAST_WORK + margin);
    else this.setView(RUN_START, RUN_END);
    this.select(null);
  },

  /** @type {(row: Object) => Row} */
  addRow(row) {
    this.rows.push({ ...row, top: this.rows.length * ROW });
    return this.rows.at(-1);
  },

  /**
   * The share of a time in which a GPU ran a kernel or a copy.
   * @type {(gpu: number, from: number, to: number) => number}
   */
  working(gpu, from, to) {
    const { start_ns, end_ns } = REPORT.gpus[gpu];
    const used = Math.min(to, end_ns) - Math.max(from, start_ns);
    const idle = total(this.idleRows.get(gpu) ?? [], (row) => insideUntil(row, to) - insideUntil(row, from));
    return clamp((used - idle) / (to - from), 0, 1);
  },

  /** @type {(from: number, to: number) => void} */
  setView(from, to) {
    const length = clamp(to - from, SHORTEST_VIEW, RUN_NS);
    this.from = clamp((from + to - length) / 2, RUN_START, RUN_END - length);
    this.to = this.from + length;
    const [left, right] = [this.from, this.to].map((time) => moment(time, length / 100));
    byId("view").value = `${left} to ${right} (${duration(length)})`;
    this.redraw();
  },

  /** @type {(factor: number, around?: number) => void} */
  zoom(factor, around = (this.from + this.to) / 2) {
    factor = Math.max(factor, SHORTEST_VIEW / (this.to - this.from));
    this.setView(around - (around - this.from) * factor, around + (this.to - around) * factor);
  },

  /** @type {(ns: number) => void} */
  pan(ns) {
    this.setView(this.from + ns, this.to + ns);
  },

  /** @type {(from: number, to: number) => void} */
  frame(from, to) {
    const margin = Math.max(to - from, DATA.drawing.grain_ns * 4, 1000) * 1.5;
    this.setView(from - margin, to + margin);
  },

  /**
   * Goes to a time, marks it, and brings a row into sight.
   * @type {(from: number, to: number, isWanted: (row: Row) => boolean, text: string) => void}
   */
  reveal(from, to, isWanted, text) {
    this.select(null);
    this.marked = { from, to };
    this.frame(from, to);
    byId("selection").textContent = text;
    byId("lanes").scrollTop = this.rows.find(isWanted)?.top ?? 0;
    byId("lanes").focus({ preventScroll: true });
    byId("timeline").scrollIntoView({ block: "nearest" });
  },

  /**
   * Highlights a name, and goes to the longest of its events that the timeline has.
   * @type {(name: string) => void}
   */
  revealName(name) {
    const label = LABELS.find((label) => label === name) ?? name.slice(0, 100);
    byId("highlight").value = label;
    this.highlight(label);
    let [best, longest] = [null, -1];
    this.rows.forEach(({ slices = [] }, row) => slices.forEach((slice, index) => {
      const length = slice.inside / slice.count;
      if (LABELS[slice.label].startsWith(label) && length > longest) [best, longest] = [{ row, index }, length];
    }));
    const slice = best && this.rows[best.row].slices[best.index];
    const text = "Its events are all inside summarised slices that bear other names.";
    this.reveal(slice?.start ?? RUN_START, slice?.end ?? RUN_END, () => true, text);
    this.marked = null;
    if (best) this.select(best);
  },

  /** @type {(text: string) => void} */
  highlight(text) {
    const wanted = text.trim().toLowerCase();
    this.matches = wanted ? LABELS.map((label) => label.toLowerCase().includes(wanted)) : null;
    this.redraw();
  },

  /** @type {(row: Row, slice: Slice) => string[]} */
  describe(row, { start, end, label, count, inside }) {
    const name = (row.kind === "idle" ? "idle: " : "") + (LABELS[label] || "(no name)");
    const when = `at ${moment(start, Math.max((end - start) / 100, 1))}`;
    const where = qualified(row.group.process, row.group.name);
    if (count === 1) return [name, row.kind === "mark" ? when : `${duration(end - start)} ${when}`, where];
    const events = `${integer(count)} ${row.kind === "idle" ? "gaps" : "events"}, summarised`;
    return [`${events}; the longest is ${name}`, `${duration(inside)} in ${duration(end - start)} ${when}`, where];
  },

  /** @type {(selected: ?{row: number, index: number}) => void} */
  select(selected) {
    [this.selected, this.marked] = [selected, null];
    const row = this.rows[selected?.row];
    const [name, ...rest] = row ? this.describe(row, row.slices[selected.index]) : ["", "Select an event to see its details."];
    byId("selection").replaceChildren(make("b", name), make("span.muted", (name && " · ") + rest.join(" · ")));
    if (row) {
      const lanes = byId("lanes");
      lanes.scrollTop = clamp(lanes.scrollTop, row.top + ROW + RULER + 4 - lanes.clientHeight, row.top - ROW);
    }
    this.redraw();
  },

  /**
   * Moves the selection by rows or by events, and keeps it in view.
   * @type {(rows: number, events: number) => void}
   */
  step(rows, events) {
    let { row, index } = this.selected ?? { row: -1, index: 0 };
    const current = this.rows[row]?.slices[index];
    if (rows || !current) {
      const direction = current ? rows : 1;
      do row += direction;
      while (this.rows[row] && !this.rows[row].slices);
      const slices = this.rows[row]?.slices;
      if (!slices) return;
      const time = Math.max(current?.start ?? 0, this.from);
      index = Math.min(search(0, slices.length, (each) => slices[each].end > time), slices.length - 1);
    } else {
      index = clamp(index + events, 0, this.rows[row].slices.length - 1);
    }
    const { start, end } = this.rows[row].slices[index];
    if (end < this.from || start > this.to) this.pan(start - (this.from + this.to) / 2);
    this.select({ row, index });
  },

  /** @returns {void} */
  frameSelection() {
    const slice = this.rows[this.selected?.row]?.slices[this.selected.index];
    if (slice) this.frame(slice.start, slice.end);
  },

  /** @type {(lanes: HTMLElement, canvas: HTMLCanvasElement) => void} */
  listen(lanes, canvas) {
    const perPixel = () => (this.to - this.from) / (canvas.clientWidth - GUTTER);
    const timeAt = (event) => this.from + (event.offsetX - GUTTER) * perPixel();
    const hit = (event) => {
      const row = Math.floor((event.offsetY - RULER + lanes.scrollTop) / ROW);
      const slices = event.offsetX >= GUTTER && event.offsetY >= RULER && this.rows[row]?.slices;
      if (!slices) return null;
      const near = (slack) => {
        const index = search(0, slices.length, (each) => slices[each].end >= timeAt(event) - slack);
        return slices[index]?.start <= timeAt(event) + slack ? { row, index } : null;
      };
      return near(0) ?? near(3 * perPixel());
    };
    let drag = null;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      drag = { x: event.offsetX, time: timeAt(event), chooses: event.shiftKey, hasMoved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const found = drag ? null : hit(event);
      const row = this.rows[found?.row];
      showTip(event, row && this.describe(row, row.slices[found.index]).join("\n"));
      if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 3)) return;
      if (!drag.chooses) return this.pan(drag.time - timeAt(event));
      this.marked = { from: Math.min(drag.time, timeAt(event)), to: Math.max(drag.time, timeAt(event)) };
      this.redraw();
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.hasMoved) this.select(hit(event));
      else if (drag?.chooses) {
        this.setView(this.marked.from, this.marked.to);
        this.marked = null;
      }
      drag = null;
    };
    canvas.onpointercancel = () => (drag = null);
    canvas.onpointerleave = () => showTip(null);
    canvas.ondblclick = () => this.frameSelection();
    canvas.addEventListener("wheel", (event) => {
      // A plain wheel is left to scroll the rows and the page.
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) this.zoom(1.006 ** clamp(event.deltaY, -120, 120), timeAt(event));
      else if (Math.abs(sideways) >= Math.abs(event.deltaY)) this.pan(sideways * perPixel());
      else return;
      event.preventDefault();
    }, { passive: false });
    lanes.onscroll = () => this.redraw();

    const by = (share) => () => this.pan((this.to - this.from) * share);
    const [closer, further, whole] = [() => this.zoom(0.5), () => this.zoom(2), () => this.setView(RUN_START, RUN_END)];
    const keys = {
      arrowleft: by(-0.2), a: by(-0.2), arrowright: by(0.2), d: by(0.2),
      "+": closer, "=": closer, w: closer, "-": further, s: further, 0: whole, home: whole,
      arrowup: () => this.step(-1, 0), arrowdown: () => this.step(1, 0),
      p: () => this.step(0, -1), n: () => this.step(0, 1),
      enter: () => this.frameSelection(), escape: () => this.select(null),
    };
    lanes.onkeydown = (event) => {
      const act = !event.ctrlKey && !event.metaKey && !event.altKey && keys[event.key.toLowerCase()];
      if (!act) return;
      event.preventDefault();
      act();
    };
    [byId("zoom-in").onclick, byId("zoom-out").onclick, byId("zoom-all").onclick] = [closer, further, whole];
    byId("highlight").oninput = (event) => this.highlight(event.target.value);
    const overview = byId("overview");
    overview.onpointerdown = overview.onpointermove = (event) => {
      const time = partWay((event.offsetX - GUTTER) / (overview.clientWidth - GUTTER));
      if (event.buttons === 1) this.pan(time - (this.from + this.to) / 2);
    };
  },

  /** @returns {void} */
  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      this.paint();
      this.paintOverview();
    });
  },

  /** @type {(pen: CanvasRenderingContext2D, width: number, height: number) => void} */
  draw(pen, width, height) {
    const scale = (width - GUTTER) / (this.to - this.from);
    const xOf = (time) => clamp(GUTTER + (time - this.from) * scale, GUTTER, width);
    const scrolled = byId("lanes").scrollTop;
    const { values, step } = ticks(this.from, this.to, (width - GUTTER) / 130);
    values.forEach((time) => box(pen, THEME.line, Math.floor(xOf(time)), 0, 1, height));
    for (const row of this.rows.slice(Math.floor(scrolled / ROW), Math.ceil((scrolled + height) / ROW))) {
      const y = RULER + row.top - scrolled;
      pen.font = `${row.slices ? "" : "600 "}11px ${THEME.font}`;
      if (row.slices) {
        write(pen, THEME.muted, row.title, 22, y + ROW / 2, GUTTER - 26);
        this.drawRow(pen, row, y, scale, xOf);
      } else {
        box(pen, THEME.stripe, 0, y, width, ROW);
        box(pen, THEME.line, 0, y, width, 1);
        write(pen, THEME.text, row.title, 12, y + ROW / 2 + 1, width - 24);
      }
    }
    const row = this.rows[this.selected?.row];
    const slice = row?.slices[this.selected.index];
    if (slice && slice.end >= this.from && slice.start <= this.to) {
      [pen.strokeStyle, pen.lineWidth] = [THEME.text, 2];
      const length = Math.max(xOf(slice.end) - xOf(slice.start), 2);
      pen.strokeRect(xOf(slice.start), RULER + row.top - scrolled + 1, length, ROW - 2);
    }
    pen.font = `11px ${THEME.font}`;
    box(pen, THEME.card, 0, 0, width, RULER);
    for (const time of values) {
      box(pen, THEME.line, Math.floor(xOf(time)), 4, 1, RULER);
      write(pen, THEME.muted, moment(time, step), xOf(time) + 5, RULER / 2);
    }
    box(pen, THEME.line, GUTTER - 1, 0, 1, height);
    if (this.marked && this.marked.to >= this.from && this.marked.from <= this.to) {
      const [left, right] = [xOf(this.marked.from), xOf(this.marked.to)];
      [left, right].forEach((x) => box(pen, THEME.alert, x - 0.5, 0, 1, height));
      pen.globalAlpha = 0.1;
      box(pen, THEME.alert, left, 0, right - left, height);
    }
  },

  /** @type {(pen: CanvasRenderingContext2D, row: Row, y: number, scale: number, xOf: (time: number) => number) => void} */
  drawRow(pen, row, y, scale, xOf) {
    const { slices, kind, before } = row;
    const [top, tall] = kind === "idle" ? [y + 4, ROW - 8] : [y + 2, ROW - 3];
    const isDimmed = (slice) => this.matches && !this.matches[slice.label];
    let index = search(0, slices.length, (each) => slices[each].end >= this.from);
    while (index < slices.length && slices[index].start <= this.to) {
      let slice = slices[index];
      let [x, length] = [xOf(slice.start), xOf(slice.end) - xOf(slice.start)];
      let filled = slice.inside / (slice.end - slice.start);
      let next = index + 1;
      if (length < 1) {
        // All that ends within this pixel is drawn as one, as strongly as it fills the pixel.
        [x, length] = [Math.floor(x), 1];
        const limit = this.from + (x + 1 - GUTTER) / scale;
        next = search(next, slices.length, (each) => slices[each].end > limit);
        filled = Math.min((before[next] - before[index]) * scale, 1);
        const weight = (each) => (isDimmed(each) ? 0 : each.inside + 1);
        const stride = Math.ceil((next - index) / 8);
        for (let other = index; other < next; other += stride) {
          if (weight(slices[other]) > weight(slice)) slice = slices[other];
        }
      }
      const key = `${kind} ${slice.label} ${THEME.card}`;
      if (!this.colours.has(key)) this.colours.set(key, colourOf(LABELS[slice.label], kind));
      pen.globalAlpha = isDimmed(slice) ? 0.12 : kind === "mark" || this.matches ? 1 : 0.55 + 0.45 * filled;
      box(pen, this.colours.get(key), x, top, kind === "mark" ? Math.max(length, 2) : length - (length > 4), tall);
      if (length > 28) {
        const name = slice.count > 1 ? `${integer(slice.count)} × …` : LABELS[slice.label];
        pen.globalAlpha = isDimmed(slice) ? 0.4 : 1;
        write(pen, kind === "idle" ? "#10131a" : THEME["slice-text"], name, x + 4, y + ROW / 2 + 1, length - 8);
      }
      index = next;
    }
    pen.globalAlpha = 1;
  },

  /** @type {(pen: CanvasRenderingContext2D, width: number, height: number) => void} */
  drawOverview(pen, width, height) {
    const columns = Math.max(Math.floor((width - GUTTER) / 2), 1);
    if (this.overview?.length !== columns) {
      this.overview = Array.from({ length: columns }, (_, column) => {
        const [from, to] = [column, column + 1].map((edge) => partWay(edge / columns));
        return total([...REPORT.gpus.keys()], (gpu) => this.working(gpu, from, to)) / REPORT.gpus.length || 0;
      });
    }
    const xOf = (time) => GUTTER + shareOfRun(time) * (width - GUTTER);
    const length = Math.max(xOf(this.to) - xOf(this.from), 2);
    box(pen, THEME.wash, xOf(this.from), 0, length, height);
    this.overview.forEach((share, column) =>
      box(pen, THEME.accent, GUTTER + 2 * column, height, 2, -share * (height - 6)));
    if (this.to - this.from < RUN_NS) {
      pen.strokeStyle = THEME.text;
      pen.strokeRect(xOf(this.from), 0.5, length, height - 1);
    }
    write(pen, THEME.muted, REPORT.gpus.length ? "GPU use, whole run" : "Whole run", 12, height / 2);
    box(pen, THEME.line, GUTTER - 1, 0, 1, height);
  },
};
