// @ts-check
// Where events come from: the overview, or for a served page whose overview lacks some, the trace.

/** The server reads about this many events in a tenth of a second. */
const QUICK_EVENTS = 1_000_000;
/** More than this many are read only for a search. */
const MOST_EVENTS = 30_000_000;
/** If the overview's slices are wider than this many pixels, a slow answer is worth waiting for. */
const COARSE_PIXELS = 6;

const server = {
  /** That of the analysis on show. */
  version: 0,
  isGrowing: false,
  /** Whether the page has less than the whole run so far. */
  isPreview: true,
  /** How many requests have not been dealt with. */
  pending: 0,
};

/** @type {(Span & {grain: number, processes: number[]}) | null} The excerpt that is on show. */
let closeUp = null;
let isCloseUpDue = false;

const asksServer = () => IS_SERVED && (overview.sheet.grain > 0 || overview.hasFolded);

/**
 * Runs something that may wait for the server, and tells the user if that fails.
 * @param {() => Promise<unknown>} work
 */
async function inBackground(work) {
  server.pending++;
  byId("timeline").ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    sayOfServer(error);
  } finally {
    byId("timeline").ariaBusy = String(--server.pending > 0);
  }
}

/** @param {unknown} error Or null, once the server answers again. */
function sayOfServer(error) {
  const hint = "If `rocscope view` has ended, start it again and open its new address.";
  byId("trouble").textContent = error instanceof Error ? `The trace cannot be reached: ${error.message.replace(/\.$/, "")}. ${hint}` : "";
}

/** @type {(path: string, query?: object) => Promise<any>} */
async function askServer(path, query) {
  const response = await fetch(path, query && { method: "POST", body: JSON.stringify(query) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * With no filter, the excerpt has every event, and the gaps too.
 * @type {(processes: number[], from: number, to: number, filter?: Filter) => Promise<Sheet>}
 */
async function readExcerpt(processes, from, to, filter) {
  const query = { processes, from: Math.max(Math.floor(from), 0), to: Math.max(Math.ceil(to), 0), filter };
  return readSheet(await askServer(`${server.version}/excerpt`, query));
}

/**
 * Whether a text goes by a name in the report's tables, as `range_has_name` decides in Rust.
 * @type {(text: string, name: string) => boolean}
 */
function goesBy(text, name) {
  if (text === name || (name.includes("#") && text.replace(/\d+/g, "#") === name)) return true;
  if (/^(rocblas|hipblaslt)_/.test(text)) return text.split(",").filter((field) => !field.startsWith("0x")).join() === name;
  return text.length > 100 && text.endsWith("…") && name.startsWith(text.slice(0, -1));
}

/** @type {(label: Label, filter: Filter) => boolean} */
const labelPasses = ({ kind, text }, { kinds, part, name }) =>
  (!kinds || kinds.includes(kind)) && (part === undefined || text.toLowerCase().includes(part)) && (name === undefined || goesBy(text, name));

/** @type {(slice: Slice, filter: Filter) => boolean} */
function slicePasses({ label, id, facts, other }, filter) {
  const { ids, collective } = filter;
  if (ids && (id > ids[1] || id + (facts.further_ids ?? 0) < ids[0])) return false;
  if (collective && (facts.communicator !== collective[0] || other !== collective[1])) return false;
  return labelPasses(label, filter);
}

/**
 * The events that touch a time and pass a filter, by their starts. The trace gives summarised slices
 * if there are very many. The overview gives only the events that it has on their own.
 * @type {(processes: number[], from: number, to: number, filter: Filter) => Promise<Slice[]>}
 */
async function sift(processes, from, to, filter) {
  const wanted = new Set(processes);
  /** @type {(slice: Slice) => boolean} */
  const passes = (slice) => slice.count === 1 && slicePasses(slice, filter);
  if (asksServer()) {
    const { tracks } = await readExcerpt(processes, from, to, filter);
    const open = overview.open.filter((slice) => wanted.has(slice.lane.group.process) && slice.start <= to && passes(slice));
    return tracks.flatMap((track) => track.slices).concat(open).sort(byStart);
  }
  const lanes = [...LANES.values()].filter(({ group, kind }) => wanted.has(group.process) && (filter.kinds?.includes(kind) ?? kind !== "idle"));
  return lanes.flatMap((lane) => lane.rows.flatMap((row) => slicesIn(row, from, to).filter(passes))).sort(byStart);
}

/**
 * The wanted event that is nearest to `from`, on the way to `limit`, which may be earlier. It looks
 * through ever longer stretches, so a near event is found at once in any trace.
 * @type {(processes: number[], from: number, limit: number, filter: Filter, isWanted: (slice: Slice) => boolean,
 *   order?: (one: Slice, other: Slice) => number) => Promise<Slice | null>}
 */
async function seek(processes, from, limit, filter, isWanted, order = byStart) {
  const direction = limit < from ? -1 : 1;
  /** @type {(slices: Slice[]) => Slice[]} */
  const nearestFirst = (slices) => slices.sort((one, other) => direction * order(one, other));
  for (let near = from, step = asksServer() ? 1e6 : Infinity; ; step *= 6) {
    const far = direction > 0 ? Math.min(near + step, limit) : Math.max(near - step, limit);
    for (const slice of nearestFirst(await sift(processes, Math.min(near, far), Math.max(near, far), filter))) {
      const events = slice.count === 1 ? [slice] : nearestFirst(await sift(processes, slice.start, slice.end, filter));
      const found = events.find(isWanted);
      if (found) return found;
    }
    if (far === limit) return null;
    near = far;
  }
}

/**
 * The event with all that is known of it, for a slice that has only its lane and its times.
 * @type {(bare: Slice) => Promise<Slice>}
 */
async function wholeEvent(bare) {
  const { lane, start, end } = bare;
  /** @type {(slice: Slice) => boolean} */
  const isIt = (slice) => isSameSlice(slice, bare) && !(asksServer() && slice.label.role === "folded");
  const known = [...lane.rows, ...lane.closeRows ?? []].flatMap((row) => slicesIn(row, start, start)).find(isIt);
  if (known || !asksServer()) return known ?? bare;
  // A gap is found only between the work on both of its sides.
  const [to, filter] = lane.kind === "idle" ? [end, undefined] : [start, { kinds: [lane.kind] }];
  const { tracks } = await readExcerpt([lane.group.process], start, to, filter);
  return tracks.flatMap((track) => track.slices).find(isIt) ?? bare;
}

/**
 * About how many events some processes have in a time.
 * @type {(processes: number[], from: number, to: number) => number}
 */
function eventsIn(processes, from, to) {
  const wanted = new Set(processes);
  const lanes = [...LANES.values()].filter(({ group, kind }) => wanted.has(group.process) && kind !== "idle");
  const rows = lanes.flatMap((lane) => lane.rows);
  return total(rows, (row) => total(slicesIn(row, from, to), (slice) => slice.count * shareIn(slice, from, to)));
}

/**
 * The rows that a lane has at a time.
 * @type {(lane: Lane, time: number) => Row[]}
 */
const rowsAt = (lane, time) => (closeUp && lane.closeRows && closeUp.from <= time && time <= closeUp.to ? lane.closeRows : lane.rows);

/**
 * The excerpt that would make the picture finer, if any would.
 * @returns {(Span & {processes: number[]}) | null}
 */
function wantedCloseUp() {
  const { from, to } = timeline;
  const pixel = (to - from) / timeline.plotWidth();
  const processes = [...new Set(timeline.groupsInSight().map((group) => group.process))];
  if (!asksServer() || !processes.length || (overview.sheet.grain <= pixel && !overview.hasFolded)) return null;
  const shown = closeUp;
  if (shown && shown.from <= from && to <= shown.to && processes.every((process) => shown.processes.includes(process))) {
    if (shown.grain <= pixel || to - from > (shown.to - shown.from) / 2.5) return null;
  }
  const events = eventsIn(processes, from, to);
  // For their names alone, only events that are wide enough to show them are worth reading.
  if (overview.sheet.grain <= pixel && events > QUICK_EVENTS / 50) return null;
  if (events > (overview.sheet.grain > COARSE_PIXELS * pixel ? MOST_EVENTS : QUICK_EVENTS)) return null;
  // Where events are few, some more on both sides spare a pan its wait.
  const margin = events < QUICK_EVENTS / 10 ? (to - from) / 2 : 0;
  return { from: Math.floor(from - margin), to: Math.ceil(to + margin), processes };
}

/** @type {(wanted: Span & {processes: number[]}, sheet: Sheet) => void} */
function showCloseUp(wanted, sheet) {
  const tracksOf = Map.groupBy(sheet.tracks, (track) => track.lane);
  for (const lane of LANES.values()) {
    lane.closeRows = null;
    if (!wanted.processes.includes(lane.group.process)) continue;
    const own = overview.sheet.tracks.filter((track) => track.lane === lane);
    const tracks = [...own.map((track) => ({ ...track, slices: [] })), ...tracksOf.get(lane) ?? []];
    lane.closeRows = lane.kind === "idle" ? gapRows(lane, tracks, wanted) : packTracks(tracks, own.flatMap((track) => track.open));
    lane.depth = Math.max(lane.depth, lane.closeRows.length);
  }
  closeUp = { ...wanted, grain: sheet.grain };
  timeline.rearrange();
}

/**
 * An excerpt may lack the work at the ends of a long gap, so those gaps are the overview's.
 * @type {(lane: Lane, tracks: Track[], span: Span) => Row[]}
 */
function gapRows(lane, tracks, { from, to }) {
  const long = lane.rows.flatMap((row) => slicesIn(row, from, to)).filter((gap) => gap.end - gap.start >= overview.sheet.grain);
  const longRow = rowOf(long.sort(byStart));
  const short = tracks.flatMap((track) => track.slices).filter((gap) => !slicesIn(longRow, gap.start + 1, gap.end - 1).length);
  return packFlat(long.concat(short)).map(rowOf);
}

/** Fetches excerpts, one at a time, until the one on show suits the view. */
function refineView() {
  if (isCloseUpDue || !wantedCloseUp()) return;
  isCloseUpDue = true;
  inBackground(async () => {
    try {
      for (let wanted = wantedCloseUp(); wanted; wanted = wantedCloseUp()) {
        const { version } = server;
        const sheet = await readExcerpt(wanted.processes, wanted.from, wanted.to);
        if (version === server.version) showCloseUp(wanted, sheet);
      }
    } finally {
      isCloseUpDue = false;
    }
  });
}
