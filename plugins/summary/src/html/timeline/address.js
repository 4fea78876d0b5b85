// @ts-check
// The page's address holds the view, so that a reload or a colleague gets the same, and Back undoes a jump.

/** Browsers refuse a page that changes its address much more often than this. */
const ADDRESS_PERIOD_MS = 350;

const address = {
  /** It is 0 unless a change is waiting to be written. */
  timer: 0,
  lastJump: -Infinity,
  /** The view that the page opens with, which needs no address. */
  home: "",
};

/** @returns {string} */
function currentFragment() {
  const { from, to, selected, marked, showsPath } = timeline;
  const scrolled = byId("lanes").scrollTop;
  const topLane = timeline.groupsInSight().flatMap((group) => group.lanes).find((lane) => lane.top >= scrolled);
  const parts = {
    from,
    to,
    top: scrolled > 0 && topLane?.key,
    lane: selected?.lane.key,
    event: selected && `${selected.start}-${selected.isOpen ? "open" : selected.end}`,
    mark: marked && `${Math.round(marked.from)}-${Math.round(marked.to)}`,
    q: finder.filter && finder.text,
    exact: finder.kind,
    path: showsPath && 1,
    threads: !layout.hasThreads && "0",
  };
  const given = Object.entries(parts).filter(([, value]) => value || value === 0);
  return `#${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

function writeAddress() {
  clearTimeout(address.timer);
  address.timer = 0;
  const fragment = currentFragment();
  const isHome = fragment === address.home && !location.hash;
  if (!isHome && fragment !== location.hash) history.replaceState(null, "", fragment);
}

function noteAddress() {
  address.timer ||= setTimeout(writeAddress, ADDRESS_PERIOD_MS);
}

/**
 * Leaves the present view in the history. What changes from now on goes into a new entry. Jumps that
 * follow each other at once, as under a held key, count as one.
 */
function beginJump() {
  if (performance.now() - address.lastJump < ADDRESS_PERIOD_MS) return;
  address.lastJump = performance.now();
  writeAddress();
  history.pushState(null, "", location.href);
}

/** @type {(text: string | null) => number | null} */
const readNumber = (text) => (text && Number.isFinite(Number(text)) ? Number(text) : null);

/** @type {(lane: Lane | undefined, times: string | null) => Slice | null} */
function readSelection(lane, times) {
  const [first, last] = (times ?? "").split("-");
  const [start, end] = [readNumber(first), last === "open" ? RUN_END : readNumber(last)];
  if (!lane || start === null || end === null || end < start) return null;
  const sightings = allSeries().filter((series) => series.lane === lane).flatMap((series) => series.slices);
  /** @type {Label} */
  const nameless = { kind: lane.kind, text: "", role: "plain", tally: [0, 0, 0, 0, 0] };
  const bare = { ...bareSlice(lane, nameless, start, end), isOpen: last === "open" };
  const longest = allSeries().map((series) => series.longest);
  return longest.concat(sightings).find((slice) => isSameSlice(slice, bare)) ?? bare;
}

/** Shows what the address holds. Whatever in it makes no sense is passed over. */
function readAddress() {
  clearTimeout(address.timer);
  address.timer = 0;
  address.lastJump = -Infinity;
  const parts = new URLSearchParams(location.hash.slice(1));
  const [from, to] = [readNumber(parts.get("from")), readNumber(parts.get("to"))];
  layout.hasThreads = parts.get("threads") !== "0";
  timeline.rearrange();
  if (from === null && to === null) timeline.showWork();
  else timeline.setView(from ?? RUN_START, to ?? RUN_END);
  showPath(parts.has("path"));
  finder.set(parts.get("q") ?? "", NAMED_KINDS.find((kind) => kind === parts.get("exact")) ?? null);

  const [first, last] = (parts.get("mark") ?? "").split("-").map(readNumber);
  timeline.marked = typeof first === "number" && typeof last === "number" && first <= last ? { from: first, to: last } : null;
  const selected = readSelection(LANES.get(parts.get("lane") ?? ""), parts.get("event"));
  byId("lanes").scrollTop = Math.max((LANES.get(parts.get("top") ?? "")?.top ?? 0) - ROW, 0);
  if (selected) timeline.scrollTo(selected.lane, true);
  timeline.select(selected);
}
