// @ts-check
// The mouse, the keys and the toolbar of the timeline.

/** A click this many pixels beside an event still selects it. */
const CLICK_SLACK = 3;

/** @type {(event: MouseEvent) => number} */
const timeAt = (event) => timeline.from + ((event.offsetX - timeline.gutter()) * (timeline.to - timeline.from)) / timeline.plotWidth();

/**
 * The group under the pointer, and its lane and slice there, if it has any.
 * @type {(event: MouseEvent) => {group?: Group, lane?: Lane, slice?: Slice}}
 */
function hit(event) {
  const y = event.offsetY - RULER + byId("lanes").scrollTop;
  if (event.offsetY < RULER || y >= layout.height) return {};
  const [group] = groupsBetween(y, y);
  const lane = group.lanes.findLast(({ top }) => top >= 0 && top <= y);
  const time = timeAt(event);
  const row = lane && event.offsetX >= timeline.gutter() && rowsAt(lane, time)[Math.floor((y - lane.top) / ROW)];
  if (!row) return { group, lane };
  const slack = (CLICK_SLACK * (timeline.to - timeline.from)) / timeline.plotWidth();
  return { group, lane, slice: slicesIn(row, time, time)[0] ?? slicesIn(row, time - slack, time + slack)[0] };
}

/** @param {Slice | undefined} slice */
function moveSelectionTo(slice) {
  if (!slice) return;
  timeline.bringIntoView(slice);
  timeline.scrollTo(slice.lane, false);
  timeline.select(slice);
}

/**
 * Moves the selection up or down, at the same time. With none, it begins in the marked time's lane.
 * @param {number} direction
 */
function stepRows(direction) {
  const { selected, marked, from, to } = timeline;
  const chosen = timeline.chosenSpan();
  const isInView = chosen && chosen.from <= to && from <= chosen.to;
  const time = isInView ? (Math.max(chosen.from, from) + Math.min(chosen.to, to)) / 2 : from;
  const lanes = layout.groups.flatMap((group) => group.lanes).filter((lane) => lane.top >= 0);
  const rows = lanes.flatMap((lane) => rowsAt(lane, time).map((row, depth) => ({ row, top: lane.top + depth * ROW })));
  const top = selected ? selected.lane.top + rowIndexOf(selected) * ROW + direction : marked?.lane?.top ?? byId("lanes").scrollTop;
  const ahead = selected && direction < 0 ? rows.filter((each) => each.top <= top).reverse() : rows.filter((each) => each.top >= top);
  /** @type {(slice: Slice) => number} */
  const distance = ({ start, end }) => Math.max(start - time, time - end, 0);
  // A row that has nothing in view is passed over, so that the view stays where it is.
  const slices = ahead.map(({ row }) => slicesIn(row, from, to)).find((slices) => slices.length);
  moveSelectionTo(slices?.reduce((best, slice) => (distance(slice) < distance(best) ? slice : best)));
}

/**
 * Moves the selection along its row.
 * @param {number} direction
 */
function stepEvents(direction) {
  const { selected } = timeline;
  if (!selected) return stepRows(1);
  const { slices = [] } = rowsAt(selected.lane, clamp(selected.start, timeline.from, timeline.to))[rowIndexOf(selected)] ?? {};
  /** @type {(slice: Slice) => boolean} */
  const isBeyond = (slice) => direction * byStart(slice, selected) > 0;
  const next = direction > 0 ? slices.find(isBeyond) : slices.findLast(isBeyond);
  if (next || !asksServer()) return moveSelectionTo(next);
  // The excerpt on show ends here, and the trace goes on.
  const { lane, start, end } = selected;
  /** @type {(slice: Slice) => boolean} */
  const isNext = (slice) => slice.lane === lane && isBeyond(slice) && (direction > 0 ? slice.start >= end : slice.end <= start);
  const fromOverview = lane.rows.flatMap((row) => (direction > 0 ? row.slices.find((each) => each.end > end) : row.slices.findLast((each) => each.start < start)) ?? []);
  if (!fromOverview.length) return;
  if (lane.kind === "idle") return moveSelectionTo(fromOverview[0]);
  inBackground(async () => {
    const found = await seek([lane.group.process], direction > 0 ? end : start, direction > 0 ? RUN_END : RUN_START, { kinds: [lane.kind] }, isNext);
    if (timeline.selected && isSameSlice(timeline.selected, selected)) moveSelectionTo(found ?? undefined);
  });
}

function zoomToChosen() {
  const chosen = timeline.chosenSpan();
  if (!chosen) return;
  beginJump();
  timeline.frame(chosen, timeline.selected ? 1.5 : 0.05);
}

function showWholeRun() {
  beginJump();
  timeline.setView(RUN_START, RUN_END);
}

/** @param {MouseEvent} event */
function clickLanes(event) {
  const { group, lane, slice } = hit(event);
  if (group && !lane) {
    group.isFolded = !group.isFolded;
    return timeline.rearrange();
  }
  // The mark stays for as long as the user looks at what is in it.
  const { marked } = timeline;
  if (!slice || (marked && (slice.end < marked.from || slice.start > marked.to))) timeline.marked = null;
  timeline.select(slice ?? null);
}

/** A drag marks a time. With Shift, the middle button or a finger, it pans. */
function listenToPointer() {
  const canvas = byId("picture");
  /** @type {{x: number, time: number, pans: boolean, hasMoved: boolean} | null} */
  let drag = null;
  canvas.onpointerdown = (event) => {
    if (event.button > 1) return;
    const pans = event.shiftKey || event.button === 1 || event.pointerType === "touch";
    drag = { x: event.offsetX, time: timeAt(event), pans, hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const { group, lane, slice } = drag ? {} : hit(event);
    showTip(event, slice && describe(slice).map((line) => line.slice(0, 300)).join("\n"));
    canvas.style.cursor = drag?.pans ? "grabbing" : slice || (group && !lane) ? "pointer" : "";
    if (!drag) return;
    drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > CLICK_SLACK;
    if (!drag.hasMoved) return;
    if (drag.pans) return timeline.pan(drag.time - timeAt(event));
    const [from, to] = [drag.time, timeAt(event)].map((time) => Math.round(clamp(time, timeline.from, timeline.to))).sort((one, other) => one - other);
    timeline.marked = { from, to };
    timeline.redraw();
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.hasMoved) clickLanes(event);
    else if (drag && !drag.pans) timeline.mark(timeline.marked);
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.onpointerleave = () => showTip(null);
  canvas.ondblclick = zoomToChosen;
  canvas.addEventListener("wheel", (event) => {
    // A plain wheel is left to scroll the rows and the page.
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) timeline.zoom(1.006 ** clamp(event.deltaY, -120, 120), timeAt(event));
    else if (Math.abs(sideways) >= Math.abs(event.deltaY)) timeline.pan((sideways * (timeline.to - timeline.from)) / timeline.plotWidth());
    else return;
    event.preventDefault();
  }, { passive: false });

  const strip = byId("overview");
  strip.onpointerdown = strip.onpointermove = (event) => {
    const time = partWay((event.offsetX - timeline.gutter()) / (strip.clientWidth - timeline.gutter()));
    if (event.buttons === 1) timeline.pan(time - (timeline.from + timeline.to) / 2);
  };
}

function listenToKeys() {
  /** @type {(share: number) => () => void} */
  const panBy = (share) => () => timeline.pan((timeline.to - timeline.from) * share);
  /** @type {[string[], () => void][]} */
  const bindings = [
    [["arrowleft", "a"], panBy(-0.2)],
    [["arrowright", "d"], panBy(0.2)],
    [["+", "=", "w"], () => timeline.zoom(0.5)],
    [["-", "s"], () => timeline.zoom(2)],
    [["0", "home"], showWholeRun],
    [["arrowup"], () => stepRows(-1)],
    [["arrowdown"], () => stepRows(1)],
    [["p"], () => stepEvents(-1)],
    [["n"], () => stepEvents(1)],
    [["c"], () => followFirst("cause")],
    [["e"], () => followFirst("effect")],
    [["enter", "f"], zoomToChosen],
    [["/"], () => byId("search").focus()],
    [["escape"], () => timeline.mark(null)],
  ];
  byId("lanes").onkeydown = (event) => {
    const binding = bindings.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!binding || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    binding[1]();
  };
}

function listenToToolbar() {
  byId("zoom-in").onclick = () => timeline.zoom(0.5);
  byId("zoom-out").onclick = () => timeline.zoom(2);
  byId("zoom-all").onclick = showWholeRun;
  byId("show-path").onclick = () => showPath(!timeline.showsPath);
  byId("gpus-only").onclick = () => {
    layout.hasThreads = !layout.hasThreads;
    timeline.rearrange();
  };
  const input = /** @type {HTMLInputElement} */ (byId("search"));
  input.oninput = () => finder.set(input.value);
  input.onkeydown = (event) => {
    if (event.key === "Enter") finder.go(event.shiftKey ? -1 : 1);
  };
  byId("previous").onclick = () => finder.go(-1);
  byId("next").onclick = () => finder.go(1);
}
