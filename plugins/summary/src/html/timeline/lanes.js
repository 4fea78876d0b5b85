// @ts-check
// The lanes on the screen, in their groups, and the overview of the whole run that fills them.

const RULER = 24;
const ROW = 20;
/** The order of the lanes of a stream, and of a thread. */
const KIND_ORDER = ["graph", "kernel", "copy", "barrier", "range", "mark", "collective", "call", "memory", "idle"];

/** @type {Map<string, Group>} */
const GROUPS = new Map();
/** @type {Map<string, Lane>} */
const LANES = new Map();

const overview = {
  /** @type {Sheet} */
  sheet: { grain: 0, labels: [], tracks: [] },
  /** @type {Slice[]} What had not ended. */
  open: [],
  /** @type {Series[] | null} */
  series: null,
  /** How many events found no row. */
  hidden: 0,
  /** Whether some texts had no room, and go by their patterns. */
  hasFolded: false,
};

const layout = {
  /** @type {Group[]} Those that are shown, from the top. */
  groups: [],
  height: 0,
  hasThreads: true,
};

/** @type {(json: LaneJson) => Group} */
function groupFor({ process, holder, agent, gpu, thread }) {
  const key = `${process}.${agent === undefined ? `t${thread}` : `g${agent}`}`;
  const group = GROUPS.get(key) ?? { key, process, name: holder, agent, gpu, thread, lanes: [], isFolded: false, top: -1 };
  GROUPS.set(key, group);
  return group;
}

/**
 * A program that uses HSA alone has queues, and no streams.
 * @type {(json: LaneJson) => string | undefined}
 */
function streamName({ process, stream, name }) {
  if (stream) return name ?? `stream ${stream}`;
  return stream === 0 && DATA.drawing.processes[process].has_hip ? "default stream" : undefined;
}

/**
 * What tells a lane from the others of its kind, its name, and its short name.
 * @type {(json: LaneJson) => [string, string, string]}
 */
function identify(json) {
  const { kind, stream, queue, height, name } = json;
  if (kind === "call") return [name ?? "", `${name} calls`, name ?? ""];
  if (kind === "range") return height === undefined ? ["started", "started ranges", "started"] : ["", "ranges", "ranges"];
  const words = { kernel: "", copy: "copies", barrier: "waits", graph: "graphs", idle: "idle", mark: "marks", collective: "collectives", memory: "memory" }[kind];
  if (stream === undefined || kind === "idle") return ["", words, words];
  const whole = streamName(json);
  if (whole === undefined) {
    return queue === undefined ? ["", words, words] : [`q${queue}`, `queue ${queue} ${words}`.trim(), words || `queue ${queue}`];
  }
  return [`${stream}`, words ? `${whole}: ${words}` : whole, words || (name ?? `stream ${stream}`)];
}

/** @type {(json: LaneJson) => Lane} */
function laneFor(json) {
  const { kind, stream, queue } = json;
  const group = groupFor(json);
  const [tag, ...names] = identify(json);
  const key = `${group.key}.${kind}${tag && `.${tag}`}`;
  let lane = LANES.get(key);
  if (!lane) {
    const first = kind === "idle" ? Number.MAX_VALUE : stream ?? 0;
    const order = [first, streamName(json) ? 0 : queue ?? 2 ** 32, KIND_ORDER.indexOf(kind), ["", "HIP"].includes(tag) ? 0 : 1];
    lane = {
      key, group, kind, names, order, stream: streamName(json), queues: new Set(),
      rows: [], closeRows: null, depth: 0, top: -1, rank: 0,
    };
    LANES.set(key, lane);
    group.lanes.push(lane);
  }
  if (queue !== undefined) lane.queues.add(queue);
  return lane;
}

/** @type {(drawing: DrawingJson) => Sheet} */
function readSheet({ grain_ns, labels: labelsJson, facts, lanes }) {
  const labels = labelsJson.map(([kind, text, role, tally]) => ({ kind, text, role, tally }));
  /** @type {Label} */
  const unknown = { kind: "idle", text: CAUSE_LABELS.get("untraced_work") ?? "", role: "plain", tally: [0, 0, 0, 0, 0] };
  const tracks = lanes.map((json) => {
    const lane = laneFor(json);
    const [slices, open] = [json.slices, json.unfinished ?? []].map((numbers) => decodeSlices(numbers, lane, labels, facts));
    // A gap has no known cause on a GPU whose work is not all in the trace.
    if (lane.kind === "idle" && REPORT.gpus[lane.group.gpu ?? -1]?.has_untraced_work) {
      slices.forEach((gap) => Object.assign(gap, { label: unknown, facts: NO_FACTS }));
    }
    return { lane, height: json.height, slices, open };
  });
  return { grain: grain_ns, labels, tracks };
}

/** Fills the lanes from the page's data. What the user has folded stays folded. */
function readOverview() {
  const folded = new Set([...GROUPS.values()].filter((group) => group.isFolded).map((group) => group.key));
  GROUPS.clear();
  LANES.clear();
  const sheet = readSheet(DATA.drawing);
  GROUPS.forEach((group) => (group.isFolded = folded.has(group.key)));

  const open = sheet.tracks.flatMap((track) => track.open);
  const stuck = open.filter(({ lane }) => !DATA.drawing.processes[lane.group.process].has_exited);
  const end = Math.max(RUN_END, highest(open, (slice) => slice.start));
  // What never ended needs some room to be seen in.
  const first = stuck.reduce((first, slice) => Math.min(first, slice.start), FIRST_WORK);
  endRunAt(stuck.length ? end + Math.max((end - first) / 4, 1000) : end);
  open.forEach((slice) => Object.assign(slice, { end: RUN_END, inside: RUN_END - slice.start, isOpen: true }));

  let hidden = 0;
  for (const [lane, tracks] of Map.groupBy(sheet.tracks, (track) => track.lane)) {
    lane.rows = packTracks(tracks, tracks.flatMap((track) => track.open));
    lane.depth = lane.rows.length;
    /** @type {(holders: {slices: Slice[]}[]) => number} */
    const events = (holders) => total(holders, ({ slices }) => total(slices, (slice) => (slice.isOpen ? 0 : slice.count)));
    hidden += events(tracks) - events(lane.rows);
  }
  Object.assign(overview, { sheet, open, series: null, hidden, hasFolded: sheet.labels.some(({ role }) => role === "folded") });
  arrange();
}

/** @type {(one: number[], other: number[]) => number} */
const byNumbers = (one, other) => one.map((number, index) => number - other[index]).find(Boolean) ?? 0;

/** Gives each group and lane its place. */
function arrange() {
  /** @type {(group: Group) => number[]} */
  const orderOf = ({ process, gpu, agent, thread }) =>
    [REPORT.processes[process].rank ?? -1, process, thread ?? 0, gpu ?? REPORT.gpus.length, agent ?? 0];
  let [top, rank] = [0, 0];
  layout.groups = [];
  for (const group of [...GROUPS.values()].sort((one, other) => byNumbers(orderOf(one), orderOf(other)))) {
    const isShown = (layout.hasThreads || group.thread === undefined) && group.lanes.some((lane) => lane.depth);
    group.top = isShown ? top : -1;
    if (isShown) {
      layout.groups.push(group);
      top += ROW;
    }
    for (const lane of group.lanes.sort((one, other) => byNumbers(one.order, other.order))) {
      lane.rank = rank++;
      lane.top = isShown && !group.isFolded && lane.depth ? top : -1;
      if (lane.top >= 0) top += lane.depth * ROW;
    }
  }
  layout.height = top;
}

/**
 * The groups that reach into a stretch of the rows.
 * @type {(top: number, bottom: number) => Group[]}
 */
function groupsBetween(top, bottom) {
  const { groups } = layout;
  const first = Math.max(search(0, groups.length, (each) => groups[each].top > top) - 1, 0);
  return groups.slice(first, search(first, groups.length, (each) => groups[each].top > bottom));
}

/**
 * The events of each name on each lane. Where the overview is summarised, these come from its index.
 * @returns {Series[]}
 */
function allSeries() {
  const { grain, labels, tracks } = overview.sheet;
  if (overview.series) return overview.series;
  if (grain > 0) {
    overview.series = DATA.drawing.index.map((numbers) => {
      const [labelIndex, count, time, track, start, ns] = numbers;
      const [label, lane] = [labels[labelIndex], tracks[track].lane];
      const longest = bareSlice(lane, label, start, start + ns);
      const slices = count === 1 ? [longest] : [];
      for (let at = 6, from = 0; at < numbers.length; at += 4) {
        from += numbers[at];
        slices.push(bareSlice(lane, label, from, from + numbers[at + 1], numbers[at + 2], numbers[at + 3]));
      }
      return { label, lane, count, total: time, longest, slices };
    });
  } else {
    overview.series = tracks.filter(({ lane }) => lane.kind !== "idle").flatMap(({ lane, slices: all }) =>
      [...Map.groupBy(all, (slice) => slice.label)].map(([label, slices]) => {
        const longest = slices.reduce((best, slice) => (slice.inside > best.inside ? slice : best));
        return { label, lane, count: slices.length, total: total(slices, (slice) => slice.inside), longest, slices };
      }));
  }
  return overview.series;
}
