// @ts-check
// What comes before all else on the page: what a job was stuck in, and the rank that held it back.

/** The banner has a line for this many distinct things. */
const MAX_STUCK_LINES = 6;

/**
 * What the processes that did not exit had not finished. Their ranges only say where that was.
 * @returns {Slice[]}
 */
function stuckEvents() {
  const stuck = overview.open.filter((slice) => !DATA.drawing.processes[processOf(slice)].has_exited);
  const others = stuck.filter(({ label }) => label.kind !== "range");
  return others.length ? others : stuck;
}

/**
 * A thread's outermost open call stands for those inside it.
 * @type {(slice: Slice) => boolean}
 */
const isInnerCall = (slice) => slice.label.kind === "call" && overview.open.some((outer) =>
  outer.label.kind === "call" && outer.lane.group === slice.lane.group && outer.start < slice.start);

/** @type {(alike: Slice[]) => HTMLElement} */
function stuckLine(alike) {
  const [first] = alike;
  const { label, lane, facts } = first;
  const thread = facts.thread ?? lane.group.thread;
  const ranges = overview.open.filter((range) => range.label.kind === "range" && range !== first && processOf(range) === processOf(first)
    && range.lane.group.thread === thread && range.start <= first.start);
  const others = new Set(alike.map(processOf)).size - 1;
  const words = [
    ` on ${whereIs(first)}${lane.stream ? `, ${lane.stream}` : ""}`,
    others && `and in ${counted(others, "more process", "more processes")}`,
    ranges.length && `in the range ${ranges.sort(byStart).map(nameOf).join(" › ")}`,
    facts.site && `at ${facts.site}`,
  ];
  const kind = label.kind === "barrier" ? "wait" : label.kind;
  return make("li", `The ${kind} `, button("button.plain.link", nameOf(first), () => showEvent(first)), words.filter(Boolean).join(", "));
}

/** @returns {HTMLElement | string} */
function stuckAlert() {
  const stuck = stuckEvents().filter((slice) => !isInnerCall(slice));
  if (!stuck.length) return "";
  // The GPU's work comes first, since the calls mostly wait for it. The runtime's own threads come last.
  /** @type {(slice: Slice) => number} */
  const weight = ({ label, lane }) => ["kernel", "copy", "barrier"].concat(label.kind).indexOf(label.kind) + Number(lane.names[1] === "HSA");
  stuck.sort((one, other) => weight(one) - weight(other) || byStart(one, other));
  const groups = [...Map.groupBy(stuck, ({ label }) => label).values()];
  const { running = 0, signal = null } = REPORT.ending ?? {};
  const title = running ? "The job is still running, and is now in:"
    : `The job ${signal ? `was ended by signal ${signal}` : "was killed, or died,"} while it was in:`;
  const rest = groups.length > MAX_STUCK_LINES ? make("li.muted", `and ${groups.length - MAX_STUCK_LINES} more, which the ledger lists`) : "";
  return Object.assign(make("div.alert", make("b", title), make("ul", ...groups.slice(0, MAX_STUCK_LINES).map(stuckLine), rest)), { id: "stuck" });
}

/** @returns {HTMLElement | string} */
function slowRankAlert() {
  const { each = [], slowest = null, text = "", kernels = [] } = REPORT.ranks ?? {};
  if (slowest === null) return "";
  const { name, processes } = each[slowest];
  /** @type {(spread: SpreadJson) => number} */
  const excess = (spread) => spread.max_ns - spread.median_ns;
  /** @type {(spread: SpreadJson) => boolean} */
  const isCause = (spread) => spread.slowest === slowest && excess(spread) > spread.median_ns / 20 && !/^(nccl|rccl|msccl|__amd_rocclr_)/.test(spread.name);
  const [kernel] = kernels.filter(isCause).sort((one, other) => excess(other) - excess(one));
  const alert = Object.assign(make("div.alert", make("b", text), " "), { id: "slow-rank" });
  if (!kernel) {
    alert.append(button("button.plain.link", `Show ${name}`, () => showProcesses(processes, name)));
    return alert;
  }
  /** @type {Map<number, number>} */
  const launches = new Map();
  for (const series of seriesNamed("kernel", kernel.name, allProcesses())) {
    launches.set(series.lane.group.process, (launches.get(series.lane.group.process) ?? 0) + series.count);
  }
  const counts = each.map((rank) => total(rank.processes, (process) => launches.get(process) ?? 0));
  const usual = counts.toSorted((one, other) => one - other)[Math.floor((counts.length - 1) / 2)];
  const [own, usually] = DATA.drawing.is_index_whole ? [` in ${counted(counts[slowest], "launch", "launches")}`, ` in ${integer(usual)}`] : ["", ""];
  alert.append("Its ", button("button.plain.link", kernel.name, () => showLongest("kernel", kernel.name, processes)),
    ` takes ${duration(kernel.max_ns)}${own}, against ${duration(kernel.median_ns)}${usually} on the median rank.`);
  return alert;
}
