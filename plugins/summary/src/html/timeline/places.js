// @ts-check
// The places on the timeline that findings, steps and the rows of tables lead to.

/** Begins a jump from elsewhere on the page. An earlier search would fade the answer, so it ends. */
function arrive() {
  beginJump();
  finder.set("");
  byId("lanes").focus({ preventScroll: true });
  byId("timeline").scrollIntoView({ block: "nearest" });
}

/**
 * Goes to a time and marks it.
 * @type {(span: Span, lane: Lane | undefined, text: string, room?: number) => void}
 */
function showTime({ from, to }, lane, text, room) {
  arrive();
  timeline.frame({ from, to }, room);
  if (lane) timeline.scrollTo(lane, true);
  timeline.mark({ from, to, lane, text });
}

/** @param {Slice} slice */
function showEvent(slice) {
  arrive();
  timeline.marked = null;
  timeline.frame({ from: slice.start, to: slice.end });
  timeline.scrollTo(slice.lane, true);
  timeline.select(slice);
}

/**
 * The first lane of some processes, or the first of one kind.
 * @type {(processes: number[], kind?: Kind) => Lane | undefined}
 */
function firstLaneOf(processes, kind) {
  const lanes = [...LANES.values()].filter((lane) => lane.depth && processes.includes(lane.group.process));
  lanes.sort((one, other) => one.rank - other.rank);
  return lanes.find((lane) => lane.kind === kind) ?? lanes[0];
}

/** @type {(process: number, start: number, end: number) => Span} */
const spanOf = (process, start, end) => ({ from: onTimeline(process, start), to: onTimeline(process, end) });

/** @type {(place: PlaceJson, what: string) => void} */
function showGap({ gpu, thread, start_ns, end_ns }, what) {
  const { process, name } = REPORT.gpus[gpu];
  const span = spanOf(process, start_ns, end_ns);
  const lane = idleLaneOf(gpu) ?? groupOfGpu(gpu)?.lanes[0];
  const where = `${duration(end_ns - start_ns)} on ${qualified(process, name)}`;
  showTime(span, lane, `The largest (${what}): ${where}${thread ? `, thread ${thread}` : ""}`);
}

/** @type {(processes: number[], text: string) => void} */
function showProcesses(processes, text) {
  const gpus = REPORT.gpus.filter((gpu) => processes.includes(gpu.process));
  const spans = gpus.length ? gpus.map((gpu) => spanOf(gpu.process, gpu.start_ns, gpu.end_ns))
    : processes.map((process) => spanOf(process, REPORT.processes[process].start_ns, REPORT.processes[process].end_ns));
  const from = spans.reduce((first, span) => Math.min(first, span.from), RUN_END);
  showTime({ from, to: highest(spans, (span) => span.to) }, firstLaneOf(processes), text, 0.02);
}

/** @param {number} index */
function showGpu(index) {
  const { process, name, start_ns, end_ns } = REPORT.gpus[index];
  showTime(spanOf(process, start_ns, end_ns), groupOfGpu(index)?.lanes[0], qualified(process, name), 0.02);
}

/**
 * The series of a name in the report's tables.
 * @type {(kind: Kind, name: string, processes: number[]) => Series[]}
 */
const seriesNamed = (kind, name, processes) =>
  allSeries().filter(({ label, lane }) => label.kind === kind && goesBy(label.text, name) && processes.includes(lane.group.process));

/**
 * Goes to the longest event of a name, and highlights all of them.
 * @type {(kind: Kind, name: string, processes?: number[]) => void}
 */
function showLongest(kind, name, processes = allProcesses()) {
  const { labels, tracks } = overview.sheet;
  const named = labels.filter((label) => label.kind === kind && label.tally[0] > 0 && goesBy(label.text, name));
  const ofRun = named.map((label) => {
    const [, , track, start, ns] = label.tally;
    return bareSlice(tracks[track].lane, label, start, start + ns);
  });
  const open = overview.open.filter(({ label }) => label.kind === kind && goesBy(label.text, name));
  const candidates = [...seriesNamed(kind, name, processes).map((series) => series.longest), ...ofRun, ...open]
    .filter((slice) => processes.includes(processOf(slice)));
  if (candidates.length) showEvent(candidates.reduce((best, slice) => (slice.inside > best.inside ? slice : best)));
  else showProcesses(processes, `The overview has no place for ${name}`);
  finder.set(name, kind);
}

/** @param {StepBar} bar */
function showStep({ name, start, ns, text, process = REPORT.steps?.process ?? 0 }) {
  showTime(spanOf(process, start, start + ns), firstLaneOf([process]), text ?? `${name}: ${duration(ns)}`, 0.15);
}

/**
 * Goes to the allocation or the free that ended at a moment.
 * @type {(process: number, ns: number, text: string) => void}
 */
function showAllocation(process, ns, text) {
  const time = onTimeline(process, ns);
  inBackground(async () => {
    const event = (await sift([process], time, time, { kinds: ["memory"] })).find((each) => each.end === time);
    if (event) showEvent(event);
    else showTime({ from: time, to: time }, firstLaneOf([process], "memory"), text);
  });
}

/**
 * Goes to the latest arrival at such a collective, or else to the first of them.
 * @param {CollectiveJson} row
 */
function showCollective(row) {
  const worst = REPORT.late_ranks.find(({ worst }) => REPORT.collectives[worst.collective] === row)?.worst.place;
  const ofRank = allProcesses().filter((process) => REPORT.processes[process].rank === row.latest_rank);
  const processes = ofRank.length ? ofRank : allProcesses();
  inBackground(async () => {
    const late = worst && REPORT.gpus[worst.gpu].process;
    const time = worst && late !== undefined ? onTimeline(late, worst.end_ns) : null;
    const kernels = time === null ? [] : await sift([late ?? 0], time, time, { kinds: ["kernel"] });
    const kernel = kernels.findLast(({ label }) => isOfRccl(label));
    if (kernel && worst && time !== null) {
      showEvent(kernel);
      return timeline.frame({ from: time - (worst.end_ns - worst.start_ns), to: kernel.end }, 0.5);
    }
    /** @type {(part: Slice) => boolean} */
    const isOfRow = ({ facts }) => facts.communicator === row.communicator && (facts.bytes === row.bytes || row.name.endsWith("-v"));
    const first = await seek(processes, RUN_START, RUN_END, { kinds: ["collective"], name: row.name }, isOfRow);
    if (first) showEvent((await kernelsOfCollective(first))[0] ?? first);
    else showLongest("collective", row.name, processes);
  });
}

/** @param {boolean} isShown */
function showPath(isShown) {
  timeline.showsPath = isShown;
  byId("show-path").ariaPressed = String(isShown);
  timeline.redraw();
}

/** @param {number} process */
function showStartUp(process) {
  const { start_ns, end_ns } = REPORT.processes[process];
  const firstWork = REPORT.gpus.filter((gpu) => gpu.process === process).reduce((first, gpu) => Math.min(first, gpu.start_ns), end_ns);
  showTime(spanOf(process, start_ns, firstWork), firstLaneOf([process], "call"), "The start-up", 0.1);
}

/**
 * Shows the critical path, at the longest event of a part on the process that has most of the path.
 * @param {PathPartJson} part
 */
function showPathPart({ kind, name }) {
  const legsOf = Map.groupBy(REPORT.critical_path?.legs ?? [], (leg) => leg.process);
  /** @type {(process: number) => number} */
  const timeOf = (process) => total(legsOf.get(process) ?? [], (leg) => leg.end_ns - leg.start_ns);
  const processes = [...legsOf.keys()].sort((one, other) => timeOf(other) - timeOf(one));
  /** @type {Record<string, Kind | undefined>} */
  const kinds = { kernel: "kernel", copy: "copy", call: "call", host: "range", collective: "collective" };
  const own = kinds[kind];
  const text = kind === "collective" ? name?.split(" of ")[0] : name;
  const process = own && text ? processes.find((each) => seriesNamed(own, text, [each]).length) : undefined;
  if (own && text && process !== undefined) showLongest(own, text, [process]);
  else if (kind === "start_up") showStartUp(REPORT.critical_path?.legs[0]?.process ?? 0);
  else showProcesses(processes, "The critical path");
  showPath(true);
}

/** @param {{process: number, thread: number, name: string, kind: string}} row */
function showStillOpen({ process, thread, name, kind }) {
  const own = overview.open.filter((slice) => processOf(slice) === process && (slice.facts.thread ?? slice.lane.group.thread) === thread);
  const found = own.find(({ label }) => label.text === name) ?? own.find(({ label }) => label.kind === kind);
  if (found) showEvent(found);
  else showTime({ from: RUN_END, to: RUN_END }, firstLaneOf([process]), `${name} had not ended`);
}
