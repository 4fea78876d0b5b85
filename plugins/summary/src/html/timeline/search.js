// @ts-check
// Searching by name. The labels' tallies give the count, and the index finds what summarised slices hold.

/** @type {Kind[]} Gaps have causes and not names, so no search finds them. */
const NAMED_KINDS = ["kernel", "copy", "barrier", "graph", "range", "mark", "collective", "call", "memory"];

const finder = {
  text: "",
  /** @type {Kind | null} With a kind, the text is a whole name of that kind, as a table has it. */
  kind: null,
  /** @type {Filter | null} */
  filter: null,
  count: 0,
  /** @type {WeakMap<Label, boolean>} */
  verdicts: new WeakMap(),
  /** @type {Map<Lane, Series[]> | null} */
  series: null,
  /** @type {Slice[] | null} */
  stops: null,
  /** The moves that were asked for, each of which starts where the last one ended. */
  moves: Promise.resolve(),

  /**
   * @param {string} text
   * @param {Kind | null} kind
   */
  set(text, kind = null) {
    const part = text.trim().toLowerCase();
    const filter = kind ? { kinds: [kind], name: text } : part ? { kinds: NAMED_KINDS, part } : null;
    Object.assign(this, { text, kind, filter, verdicts: new WeakMap(), series: null, stops: null });
    const input = /** @type {HTMLInputElement} */ (byId("search"));
    if (input.value !== text) input.value = text;
    const open = overview.open.filter((slice) => this.matches(slice.label)).length;
    this.count = open + total(overview.sheet.labels.filter((label) => this.matches(label)), (label) => label.tally[0]);
    this.sayCount();
    timeline.redraw();
    if (filter && asksServer() && this.mayMissSome()) inBackground(() => this.countInTrace(filter, open));
  },

  /**
   * @param {Label} label
   * @returns {boolean}
   */
  matches(label) {
    if (!this.filter) return false;
    const verdict = this.verdicts.get(label) ?? labelPasses(label, this.filter);
    this.verdicts.set(label, verdict);
    return verdict;
  },

  /**
   * A table's name fades only the others of its kind, which leaves its context to be read.
   * @param {Label} label
   * @returns {boolean}
   */
  dims(label) {
    return this.filter !== null && (this.kind ?? label.kind) === label.kind && !this.matches(label);
  },

  /**
   * Whether the text may be among those that the overview had no room for, and folded.
   * @returns {boolean}
   */
  mayMissSome() {
    const pattern = this.text.trim().toLowerCase().replace(/\d+/g, "#");
    /** @type {(label: Label) => boolean} */
    const mayHide = ({ role, text }) =>
      role === "folded" && (text === "(further names)" || (/\d/.test(this.text) && text.toLowerCase().includes(pattern)));
    return overview.sheet.labels.some(mayHide);
  },

  /**
   * This reads the whole trace, so it waits for a pause in the typing.
   * @param {Filter} filter
   * @param {number} open
   */
  async countInTrace(filter, open) {
    byId("matches").textContent = "counting…";
    await new Promise((done) => setTimeout(done, 300));
    if (this.filter !== filter) return;
    const { labels } = await readExcerpt(allProcesses(), RUN_START, RUN_END, filter);
    if (this.filter !== filter) return;
    this.count = open + total(labels, (label) => label.tally[0]);
    this.sayCount();
  },

  /** @param {number} [position] */
  sayCount(position) {
    const count = this.count ? counted(this.count, "match", "matches") : "no matches";
    const caveat = !asksServer() && this.mayMissSome() ? " among the names that this page has room for" : "";
    byId("matches").textContent = !this.filter ? "" : position ? `${integer(position)} of ${count}` : count + caveat;
    for (const id of ["previous", "next"]) byId(id).hidden = !this.filter;
  },

  /** @returns {Map<Lane, Series[]>} */
  seriesByLane() {
    this.series ??= Map.groupBy(this.filter ? allSeries().filter(({ label }) => this.matches(label)) : [], ({ lane }) => lane);
    return this.series;
  },

  /**
   * The matches that the overview has on their own, and the index's slices that have further ones.
   * @returns {Slice[]}
   */
  allStops() {
    if (this.stops) return this.stops;
    const { grain, tracks } = overview.sheet;
    const alone = tracks.flatMap(({ slices, open }) => slices.concat(open).filter((slice) => slice.count === 1 && this.matches(slice.label)));
    const aloneByLabel = Map.groupBy(alone.sort(byStart), (slice) => slice.label);
    /** @type {(sighting: Slice) => boolean} */
    const hasMore = ({ lane, label, start, end, count }) => {
      const own = aloneByLabel.get(label) ?? [];
      const first = search(0, own.length, (each) => own[each].start >= start);
      const within = own.slice(first, search(first, own.length, (each) => own[each].start > end));
      return within.filter((slice) => slice.lane === lane && slice.end <= end).length < count;
    };
    const sightings = grain > 0 ? [...this.seriesByLane().values()].flat().flatMap(({ slices }) => slices.filter(hasMore)) : [];
    this.stops = alone.concat(sightings).sort(byStart);
    return this.stops;
  },

  /**
   * The nearest match beyond an event, or from a moment on.
   * @param {number} direction
   * @param {number} time
   * @param {Slice | null} current
   * @returns {Promise<Slice | null>}
   */
  async nearest(direction, time, current) {
    /** @type {(slice: Slice) => boolean} */
    const isBeyond = (slice) => (current ? direction * byStart(slice, current) > 0 : direction * (slice.start - time) >= 0);
    const stops = this.allStops();
    if (!asksServer() || !this.filter) return (direction > 0 ? stops.find(isBeyond) : stops.findLast(isBeyond)) ?? null;
    let [from, processes] = [time, allProcesses()];
    if (DATA.drawing.is_index_whole && !this.mayMissSome()) {
      // The index says how far there is nothing to find.
      const ahead = stops.filter((stop) => (direction > 0 ? stop.end >= time : stop.start <= time));
      if (!ahead.length) return null;
      from = direction > 0 ? Math.max(ahead[0].start, time) : Math.min(highest(ahead, (stop) => stop.end), time);
      processes = [...new Set(ahead.map(processOf))];
    }
    return seek(processes, from, direction > 0 ? RUN_END : RUN_START, this.filter, isBeyond);
  },

  /** @param {number} direction */
  go(direction) {
    const move = async () => {
      const { filter } = this;
      const { selected, from, to } = timeline;
      const time = selected?.start ?? (direction > 0 ? from : to);
      if (!filter) return;
      const found = await this.nearest(direction, time, selected) ?? await this.nearest(direction, direction > 0 ? RUN_START : RUN_END, null);
      if (!found || filter !== this.filter) return;
      beginJump();
      const pixels = ((found.end - found.start) / (to - from)) * timeline.plotWidth();
      if (pixels < 2 && found.end > found.start) timeline.frame({ from: found.start, to: found.end }, 10);
      timeline.bringIntoView(found);
      timeline.scrollTo(found.lane, true);
      timeline.select(found);
      if (overview.sheet.grain === 0 && !asksServer()) this.sayCount(this.allStops().indexOf(found) + 1);
    };
    const moved = this.moves.then(move);
    this.moves = moved.catch(() => {});
    inBackground(() => moved);
  },
};
