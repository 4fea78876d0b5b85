// @ts-check
// What the timeline shows, and the ways in which that changes.

const SHORTEST_VIEW = 200;

/**
 * The width of the lanes' names.
 * @type {(width: number) => number}
 */
const gutterFor = (width) => (width < 600 ? 60 : 160);

const timeline = {
  from: 0,
  to: 0,
  /** @type {Slice | null} */
  selected: null,
  /** @type {Relations | null} Those of the selected event, once they have been found. */
  relations: null,
  /** @type {(Span & {lane?: Lane, text?: string}) | null} A time that was dragged over or led to. */
  marked: null,
  showsPath: false,
  isDue: false,
  paint: () => {},
  paintOverview: () => {},
  paintSteps: () => {},

  /** @returns {number} */
  gutter() {
    return gutterFor(byId("picture").clientWidth);
  },

  /** @returns {number} */
  plotWidth() {
    return Math.max(byId("picture").clientWidth - this.gutter(), 1);
  },

  /** @returns {Group[]} */
  groupsInSight() {
    const { scrollTop, clientHeight } = byId("lanes");
    return groupsBetween(scrollTop, scrollTop + clientHeight - RULER);
  },

  /** Lays the lanes out anew, and keeps the one at the top where it is. */
  rearrange() {
    const lanes = byId("lanes");
    const [anchor] = this.groupsInSight();
    const offset = anchor ? lanes.scrollTop - anchor.top : 0;
    arrange();
    const whole = RULER + layout.height + 4;
    const height = Math.min(whole, Math.floor(innerHeight * 0.58));
    byId("picture").style.height = `${height}px`;
    byId("spacer").style.height = `${whole - height}px`;
    if (anchor && anchor.top >= 0) lanes.scrollTop = anchor.top + offset;
    byId("gpus-only").ariaPressed = String(!layout.hasThreads);
    this.redraw();
  },

  /**
   * The share of a time in which a GPU ran a kernel or a copy.
   * @param {number} gpu
   * @param {number} from
   * @param {number} to
   * @returns {number}
   */
  working(gpu, from, to) {
    const { process, start_ns, end_ns } = REPORT.gpus[gpu];
    const [first, last] = [Math.max(from, onTimeline(process, start_ns)), Math.min(to, onTimeline(process, end_ns))];
    if (last <= first) return 0;
    const lane = idleLaneOf(gpu);
    const rows = !lane ? [] : rowsAt(lane, from) === rowsAt(lane, to) ? rowsAt(lane, from) : lane.rows;
    const idle = total(rows, (row) => insideUntil(row, last) - insideUntil(row, first));
    return clamp((last - first - idle) / (to - from), 0, 1);
  },

  /**
   * @param {number} from
   * @param {number} to
   */
  setView(from, to) {
    const length = Math.round(clamp(to - from, SHORTEST_VIEW, RUN_NS));
    this.from = Math.round(clamp((from + to - length) / 2, RUN_START, RUN_END - length));
    this.to = this.from + length;
    const [left, right] = [this.from, this.to].map((time) => moment(time, length / 100));
    byId("view").textContent = `${left} to ${right} (${duration(length)})`;
    this.redraw();
  },

  /** A program may take far longer to start or to warm up than to do its work, so this shows the work. */
  showWork() {
    const stuck = stuckEvents();
    const { steps } = REPORT;
    const isMostlyWarmUp = steps && steps.warm_up_ns > (LAST_WORK - FIRST_WORK) / 2;
    const begin = isMostlyWarmUp ? onTimeline(steps.process, steps.start_ns + steps.warm_up_ns) : FIRST_WORK;
    const from = stuck.reduce((first, slice) => Math.min(first, slice.start), begin);
    const to = stuck.length ? RUN_END : LAST_WORK;
    const margin = (to - from) / 50;
    if (margin > 0) this.setView(from - margin, to + margin);
    else this.setView(RUN_START, RUN_END);
  },

  /**
   * The selected event, or else the marked time.
   * @returns {Span | null}
   */
  chosenSpan() {
    return this.selected ? { from: this.selected.start, to: this.selected.end } : this.marked;
  },

  /**
   * Without a moment to zoom around, it zooms on what is chosen, if that is in view.
   * @param {number} factor
   * @param {number} [around]
   */
  zoom(factor, around) {
    const { from, to } = this;
    const scale = Math.max(factor, SHORTEST_VIEW / (to - from));
    if (around !== undefined) return this.setView(around - (around - from) * scale, around + (to - around) * scale);
    const chosen = this.chosenSpan();
    const isInView = chosen && chosen.from <= to && from <= chosen.to;
    const middle = isInView ? (Math.max(chosen.from, from) + Math.min(chosen.to, to)) / 2 : (from + to) / 2;
    this.setView(middle - ((to - from) * scale) / 2, middle + ((to - from) * scale) / 2);
  },

  /** @param {number} ns */
  pan(ns) {
    this.setView(this.from + ns, this.to + ns);
  },

  /**
   * Shows a time, with this much of its length on each side.
   * @param {Span} span
   */
  frame({ from, to }, room = 1.5) {
    const finest = asksServer() ? 0 : overview.sheet.grain * 4;
    const margin = Math.max((to - from) * room, finest, 1000);
    this.setView(from - margin, to + margin);
  },

  /**
   * Moves the view no further than is needed to see an event.
   * @param {Slice} slice
   */
  bringIntoView({ start, end }) {
    if (end < this.from || start > this.to) this.pan(Math.min(start + (this.to - this.from) / 4, (start + end) / 2) - (this.from + this.to) / 2);
  },

  /**
   * Unfolds a lane, and scrolls to it.
   * @param {Lane} lane
   * @param {boolean} isToTop Whether its group is to come first, if it is not all in sight.
   */
  scrollTo(lane, isToTop) {
    if (lane.top < 0) {
      lane.group.isFolded = false;
      lane.depth ||= 1;
      layout.hasThreads ||= lane.group.thread !== undefined;
      this.rearrange();
    }
    const lanes = byId("lanes");
    const lowest = lane.top + lane.depth * ROW + RULER + 4 - lanes.clientHeight;
    const isInSight = lowest <= lanes.scrollTop && lanes.scrollTop <= lane.top;
    lanes.scrollTop = clamp(isToTop && !isInSight ? lane.group.top : lanes.scrollTop, lowest, Math.max(lane.top - ROW, lowest));
  },

  /**
   * Selects an event, and looks for what it leads to. A marked time stays.
   * @param {Slice | null} slice
   */
  select(slice) {
    this.selected = slice;
    this.relations = null;
    showPanel();
    this.redraw();
    if (!slice) return;
    inBackground(async () => {
      const whole = await wholeEvent(slice);
      const relations = await relationsOf(whole);
      if (this.selected !== slice) return;
      this.selected = whole;
      this.relations = relations;
      showPanel();
      this.redraw();
    });
  },

  /** @param {(Span & {lane?: Lane, text?: string}) | null} marked */
  mark(marked) {
    this.marked = marked;
    this.select(null);
  },

  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      refineView();
      this.paint();
      this.paintOverview();
      this.paintSteps();
      sayWhatIsSummarised();
      noteAddress();
    });
  },
};

/** @type {WeakMap<ReportJson, Map<number | undefined, Group>>} */
const GPU_GROUPS = new WeakMap();

/** @type {(gpu: number) => Group | undefined} */
function groupOfGpu(gpu) {
  if (!GPU_GROUPS.has(REPORT)) GPU_GROUPS.set(REPORT, new Map([...GROUPS.values()].map((group) => [group.gpu, group])));
  return GPU_GROUPS.get(REPORT)?.get(gpu);
}

/** @type {(gpu: number) => Lane | undefined} */
const idleLaneOf = (gpu) => groupOfGpu(gpu)?.lanes.findLast((lane) => lane.kind === "idle");

/**
 * Which of its lane's rows has a slice, or the summarised slice that it is in.
 * @type {(slice: Slice) => number}
 */
function rowIndexOf(slice) {
  const rows = rowsAt(slice.lane, clamp(slice.start, timeline.from, timeline.to));
  const there = rows.map((row) => slicesIn(row, slice.start, slice.start));
  const own = there.findIndex((slices) => slices.some((other) => isSameSlice(other, slice)));
  return own >= 0 ? own : Math.max(there.findIndex((slices) => slices.some((other) => other.count > 1 && other.end >= slice.end)), 0);
}
