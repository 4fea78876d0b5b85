// @ts-check
// The panel below the timeline, which describes the selected event or the marked time.

/** A link lists this many of its events. */
const LISTED_LINKS = 8;

/** @type {(slice: Slice) => string} */
const nameOf = ({ label }) => (label.kind === "idle" ? "idle: " : "") + (label.text || "(no name)");

/** @type {(slice: Slice) => string} */
const whereIs = ({ lane }) => qualified(lane.group.process, lane.group.name);

/**
 * A slice's name, its time and its place.
 * @type {(slice: Slice) => string[]}
 */
function describe(slice) {
  const { start, end, count, inside, label, isOpen } = slice;
  const when = `at ${moment(start, Math.max((end - start) / 100, 1))}`;
  if (isOpen) return [nameOf(slice), `unfinished, since ${moment(start, 1000)}`, whereIs(slice)];
  if (count === 1) return [nameOf(slice), label.kind === "mark" ? when : `${duration(end - start)} ${when}`, whereIs(slice)];
  const events = `${integer(count)} ${label.kind === "idle" ? "gaps" : "events"}, summarised`;
  return [`${events}; the longest is ${nameOf(slice)}`, `${duration(inside)} in ${duration(end - start)} ${when}`, whereIs(slice)];
}

/** @type {(grid: number[], workgroup: number[]) => string} */
function shapeOf(grid, workgroup) {
  const groups = grid.map((items, axis) => Math.ceil(items / Math.max(workgroup[axis], 1)));
  /** @type {(sizes: number[]) => string} */
  const sizesOf = (sizes) => sizes.slice(0, Math.max(sizes.findLastIndex((size) => size > 1) + 1, 1)).join(" × ");
  return `${sizesOf(groups)} ${groups.every((count) => count === 1) ? "workgroup" : "workgroups"} of ${sizesOf(workgroup)}`;
}

/**
 * With no stack of its own, a kernel has the sites that the report knows for its name.
 * @type {(slice: Slice) => [string, string | undefined]}
 */
function siteFact({ label, facts }) {
  if (facts.later_site) return ["Between", `${facts.site ?? "?"} → ${facts.later_site}`];
  if (facts.site || label.kind !== "kernel") return [label.kind === "idle" && !facts.call ? "After" : "Site", facts.site];
  const sites = REPORT.kernels.find((row) => goesBy(label.text, row.label))?.sites ?? [];
  return ["Site of its first launch", sites.slice(0, 3).map(siteName).join(", ")];
}

/**
 * All that is known of one event, by titles.
 * @type {(slice: Slice) => [string, string | false | undefined][]}
 */
function factsOf(slice) {
  const { facts, lane, lead, start, end, other, isOpen } = slice;
  const { grid, workgroup, occupancy, graph, bytes, ranks } = facts;
  const isWork = lane.kind !== "idle" && facts.thread !== undefined;
  const isTimed = !isOpen && !facts.timing && end > start;
  return [
    ["Stream", isWork && lane.stream],
    ["Queue", facts.queue?.toString()],
    ["Shape", grid && workgroup && shapeOf(grid, workgroup)],
    ["Occupancy", occupancy && `${occupancy[0]} of ${occupancy[1]} waves${occupancy[2] ? `, limited by ${occupancy[2]}` : ""}`],
    ["LDS", !!facts.lds_bytes && size(facts.lds_bytes)],
    ["Scratch", !!facts.scratch_bytes && size(facts.scratch_bytes)],
    ["Size", bytes !== undefined && size(bytes)],
    ["Bandwidth", lane.kind === "copy" && isTimed && !!bytes && bandwidth((bytes * 1e9) / (end - start))],
    ["Graph", graph && `graph ${graph[0]}${graph[1] ? `, node ${graph[1]}` : ""}`],
    ["Delay", isWork && !isOpen && duration(lead)],
    ["Times", facts.timing],
    ["Waits for", facts.awaited],
    ["Collective", ranks && `number ${other} of ${facts.communicator}, rank ${ranks[0]} of ${ranks[1]}`],
    ["Peer", facts.peer?.toString()],
    ["Call", facts.call],
    ["Error", facts.error],
    ["Value", facts.value],
    siteFact(slice),
  ];
}

/**
 * Goes to a linked event, and keeps the selected one in the picture if both fit.
 * @param {Slice} target
 */
function follow(target) {
  beginJump();
  const { selected, from, to } = timeline;
  const length = target.end - target.start;
  const isTiny = length > 0 && length < (to - from) / timeline.plotWidth();
  if (selected && (target.end < from || target.start > to || isTiny)) {
    const both = { from: Math.min(selected.start, target.start), to: Math.max(selected.start, target.end) };
    if (both.to - both.from < 100 * length) timeline.frame(both, 0.3);
    else timeline.frame({ from: target.start, to: target.end }, 10);
  }
  timeline.scrollTo(target.lane, false);
  timeline.select(target);
  byId("lanes").focus({ preventScroll: true });
}

/** @param {Link["role"]} role */
function followFirst(role) {
  const link = timeline.relations?.links.find((each) => each.role === role);
  if (link) follow(link.slices[0]);
}

/** @type {(title: string, ...value: (Node | string)[]) => HTMLElement} */
const fact = (title, ...value) => make("div", make("dt", title), make("dd", ...value));

/** @type {(link: Link, isFirstOfRole: boolean) => HTMLElement} */
function linkFact({ title, role, slices }, isFirstOfRole) {
  /** @type {(slice: Slice) => string} */
  const textOf = (slice) => {
    if (role === "peer") return `${whereIs(slice)}${slice === slices[0] ? "" : ` +${duration(slice.start - slices[0].start)}`}`;
    return slice.count > 1 ? `one of ${integer(slice.count)} summarised` : nameOf(slice);
  };
  const listed = role === "peer" ? slices.slice(-LISTED_LINKS) : slices.slice(0, LISTED_LINKS);
  const buttons = listed.map((slice) => button("button.plain.link", textOf(slice), () => follow(slice)));
  const rest = slices.length > listed.length ? make("span.muted", `and ${integer(slices.length - listed.length)} more`) : "";
  const entry = fact(title, ...buttons, rest);
  if (isFirstOfRole && role !== "peer") entry.firstElementChild?.append(" ", make("kbd", role === "cause" ? "C" : "E"));
  entry.className = "links";
  return entry;
}

/** @type {(slice: Slice) => HTMLElement} */
function eventFacts(slice) {
  const { links = [], range = null } = timeline.relations ?? {};
  const known = slice.count > 1 ? [] : factsOf(slice).flatMap(([title, value]) => (value ? [fact(title, value)] : []));
  const inRange = range ? [fact("Range", button("button.plain.link", nameOf(range), () => follow(range)))] : [];
  const linked = links.map((link) => linkFact(link, link === links.find((each) => each.role === link.role)));
  return make("dl", ...known, ...inRange, ...linked);
}

function showPanel() {
  const { selected, marked } = timeline;
  if (selected) {
    const [name, ...rest] = describe(selected);
    byId("selection").replaceChildren(make("b", name), make("span.muted", ` · ${rest.join(" · ")}`));
    byId("details").replaceChildren(eventFacts(selected));
  } else if (marked) {
    const step = Math.max((marked.to - marked.from) / 100, 1);
    const times = `${duration(marked.to - marked.from)}, from ${moment(marked.from, step)} to ${moment(marked.to, step)}`;
    byId("selection").replaceChildren(make("b", marked.text ?? times));
    showTotals(marked);
  } else {
    byId("selection").replaceChildren(make("span.muted", "Click an event for its details, or drag over a time for its totals."));
    byId("details").replaceChildren();
  }
}

/** Says how much of the view is summarised, and gives the commands that show all of it. */
function sayWhatIsSummarised() {
  const { from, to } = timeline;
  const grain = closeUp && closeUp.from <= from && to <= closeUp.to ? closeUp.grain : overview.sheet.grain;
  const lacksSome = !IS_SERVED && (grain > 0 || overview.hasFolded);
  const lost = DATA.drawing.left_out + overview.hidden;
  byId("summarised").textContent = [
    grain && `The timeline is summarised: events that together fit within ${duration(grain)} are one slice.`,
    grain && (IS_SERVED ? "Zoom in for each of them." : "Tables and findings count every event."),
    lost && `${integer(lost)} events are not drawn, as there are too many rows.`,
    lacksSome && overview.hasFolded && "Some names have # for their numbers, as the page had no room for all.",
    lacksSome && "For each event in this window, run either of these:",
  ].filter(Boolean).join(" ");

  byId("commands").hidden = !lacksSome;
  const folder = DATA.folder ?? "DIR";
  // A report counts on the hosts' own clocks, which may be behind the timeline's.
  const earliest = Math.max(from - highest(DATA.drawing.processes, (process) => process.shift_ns), 0);
  const commands = [
    ["view-command", `rocscope view ${folder} --from ${from}ns --to ${to}ns`],
    ["report-command", `rocscope report ${folder} --from ${earliest}ns --to ${to}ns --html closer.html`],
  ];
  // Writing the same text again would drop a selection that the user is about to copy.
  for (const [id, command] of commands) if (byId(id).textContent !== command) byId(id).textContent = command;
}
