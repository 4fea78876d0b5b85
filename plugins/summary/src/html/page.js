// Fills the page's sections from the report, and drops those that it has nothing for.

/** @type {(id: string, ...parts: (Node|string)[]) => void} */
function fill(id, ...parts) {
  const section = byId(id);
  // A growing trace must not take a section away from under the user's hands. Its last state may.
  if (section.contains(document.activeElement) && server.isGrowing && byId("preview").hidden) return;
  section.hidden = parts.every((part) => part === "");
  section.replaceChildren(section.querySelector("h2"), ...parts);
}

/** @type {(title: string, part: Node|string) => Node|string} */
const titled = (title, part) => part && make("div", make("h3", title), part);

/**
 * A sentence of the report, which has names between backticks. One name alone may hold backticks itself.
 * @type {(text: string) => HTMLElement}
 */
function sentence(text) {
  const pieces = text.split("`");
  const parts = pieces.length % 2 ? pieces : [pieces[0], pieces.slice(1, -1).join("`"), ...pieces.slice(1).slice(-1)];
  return make("p", ...parts.map((part, index) => (index % 2 ? make("code", part) : part)));
}

/** @type {(parts: [string, number][]) => HTMLElement} */
const stack = (parts) => make("div.stack",
  ...parts.filter(([, ns]) => ns > 0).map(([background, ns]) => styled("span", { background, flex: `${ns} 1 0` })));

/** @returns {void} */
function heading() {
  byId("untraced").replaceChildren(...REPORT.untraced.map(({ text, remedy }) => make("p", make("b", text), ` ${remedy}`)));
  document.title = `${REPORT.command} · rocscope`;
  byId("command").textContent = REPORT.command.length > 200 ? `${REPORT.command.slice(0, 200)}…` : REPORT.command;
  const processes = `${integer(REPORT.processes.length)} ${REPORT.processes.length === 1 ? "process" : "processes"}`;
  byId("facts").textContent = [processes, ...REPORT.hardware, `${integer(REPORT.events)} timed events`].join(" · ");
  const notes = [
    REPORT.simulated && "The GPUs were simulated: kernels did not execute, and their times are made up.",
    ...REPORT.notes.slice(REPORT.untraced.length),
    REPORT.ledger.some((account) => account.dropped) && "Events were dropped. The ledger says which, and why.",
    DATA.row_limit !== null && `Tables have only their first ${integer(DATA.row_limit)} rows here; \`rocscope report --json\` has all.`,
  ].filter(Boolean);
  byId("notes").replaceChildren(...notes.map((note) => make("li", note)));
  byId("notes").hidden = !notes.length;

  const elapsed = total(REPORT.gpus, (gpu) => gpu.end_ns - gpu.start_ns);
  const share = (label, field) => {
    const ns = total(REPORT.gpus, (gpu) => gpu[field]);
    return elapsed && [label, percent(ns / elapsed), `${duration(ns)} of ${duration(elapsed)}`];
  };
  const peak = REPORT.memory.find((memory) => memory.is_gpu);
  const hasOpenWork = overview.open.some(({ lane }) => lane.group.agent !== undefined);
  const withoutWork = hasOpenWork ? "its GPU work has not ended" : "no GPU work";
  const figures = [
    ["Duration", duration(REPORT.duration_ns), elapsed ? `first GPU work at ${duration(FIRST_WORK)}` : withoutWork],
    share("GPU busy", "busy_ns"),
    share("Copying", "copying_ns"),
    share(REPORT.untraced.length ? "Idle or not traced" : "Idle", "idle_ns"),
    peak && ["Peak GPU memory", size(peak.peak_bytes), `on ${qualified(peak.process, peak.name)}`],
  ];
  byId("figures").replaceChildren(...figures.filter(Boolean).map(([label, value, more]) => make("div.card", label, make("b", value), more)));
}

/** @type {() => HTMLElement|string} */
function findings() {
  const entry = ({ cause, name, share, text, remedy, largest }) => {
    return make("div.finding", make("b", percent(share)), make("div", sentence(text), Object.assign(sentence(remedy), { className: "muted" })),
      button("button", "Show on timeline", () => showGap(largest, name ?? CAUSE_LABELS.get(cause) ?? cause)));
  };
  if (REPORT.findings.length) return make("div.card", ...REPORT.findings.map(entry));
  return REPORT.gpus.length && !REPORT.untraced.length ? make("div.card.padded", "No findings: no one cause kept a GPU idle for long.") : "";
}

/** @type {() => HTMLElement|string} */
function causes() {
  const whole = total(REPORT.idle, (idle) => idle.total_ns);
  const line = ({ cause, total_ns, parts }) => {
    const label = CAUSE_LABELS.get(cause);
    const link = button("button.plain.link", label, () => parts.length && showGap(parts[0].largest, label));
    const dot = styled("span.dot", { background: CAUSE_COLOURS[cause] });
    return make("tr", make("td.left", dot, link), make("td", duration(total_ns)), make("td.muted", percent(total_ns / whole)));
  };
  const bar = stack(REPORT.idle.map(({ cause, total_ns }) => [CAUSE_COLOURS[cause], total_ns]));
  return whole ? make("div.card.padded", bar, make("table.causes", ...REPORT.idle.map(line))) : "";
}

/** @type {() => (HTMLElement|string)[]} */
function gpus() {
  const elapsed = (gpu) => gpu.end_ns - gpu.start_ns;
  const part = (title, field) => column(title, field, (ns, gpu) => `${duration(ns)} (${percent(ns / elapsed(gpu))})`);
  const bar = (_, gpu) => stack([["var(--accent)", gpu.busy_ns], ["var(--copy)", gpu.copying_ns], ["var(--idle)", gpu.idle_ns]]);
  const parts = REPORT.idle.flatMap(({ cause, parts }) => parts.map((part) => ({ ...part, cause: CAUSE_LABELS.get(cause) })));
  return [
    table(REPORT.gpus, [
      { title: "GPU", value: (gpu) => qualified(gpu.process, gpu.name) },
      column("Model", "architecture"),
      { title: "Elapsed", value: elapsed, show: duration },
      part("Busy", "busy_ns"),
      part("Copying only", "copying_ns"),
      part("Idle", "idle_ns"),
      column("Copies behind kernels", "overlapped_ns", duration),
      { title: "Use", value: (gpu) => gpu.busy_ns / elapsed(gpu), show: bar },
    ], { sortBy: "GPU", key: "GPUs", go: (gpu) => showGpu(REPORT.gpus.indexOf(gpu)) }),
    titled("Idle time, by call, range or kernel", table(parts, [
      { title: "Cause", value: ({ cause, name }) => (name === null ? cause : `${cause}: ${name}`) },
      column("Gaps", "gaps", integer),
      column("Total", "total_ns", duration),
      { title: "Largest gap", value: ({ largest }) => largest.end_ns - largest.start_ns, show: duration },
      ...siteColumns(parts),
    ], { key: "Idle", go: ({ largest, name, cause }) => showGap(largest, name ?? cause) })),
  ];
}

/** @type {() => (HTMLElement|string)[]} */
function criticalPath() {
  if (!REPORT.critical_path) return [];
  const { text, parts } = REPORT.critical_path;
  const label = ({ kind, name }) => kind.replace("_", " ") + (name === null ? "" : `: ${name}`);
  const columns = [{ title: "Part", value: label }, column("Total", "total_ns", duration), column("Share", "share", meter)];
  return [sentence(text), table(parts, columns, { key: "Path", go: showPathPart })];
}

/** @type {() => (HTMLElement|string)[]} */
function collectives() {
  return [
    table(REPORT.collectives, [
      column("Collective", "name"),
      column("Size", "bytes", size),
      column("Communicator", "communicator"),
      column("Ranks", "ranks", integer),
      column("Count", "count", integer),
      { title: "Bus bandwidth", value: (row) => row.bus_bytes_per_second ?? 0, show: bandwidth },
      column("Waiting", "wait_ns", duration),
      column("Mostly for rank", "latest_rank"),
    ], { sortBy: "Waiting", key: "Collectives", go: showCollective }),
  ];
}

/** @type {() => (HTMLElement|string)[]} */
function ranks() {
  if (!REPORT.ranks) return [];
  const { each, text, kernels, ranges } = REPORT.ranks;
  const spreads = (title, kind, rows) => table(rows, [
    column(title, "name"),
    ...["Min", "Median", "Max"].map((label) => column(label, `${label.toLowerCase()}_ns`, duration)),
    { title: "Spread", value: (row) => row.max_ns - row.min_ns, show: duration },
    column("Fastest", "fastest", (rank) => each[rank].name),
    column("Slowest", "slowest", (rank) => each[rank]?.name ?? ""),
  ], { sortBy: "Spread", key: `${title} by rank`, go: (row) => showLongest(kind, row.name, each[row.slowest]?.processes) });
  const columns = [column("Rank", "name"), column("Computing", "compute_ns", duration),
    column("In RCCL's kernels", "collective_ns", duration), column("Elapsed", "elapsed_ns", duration)];
  return [make("p", text), REPORT.gpus.length ? heatMap(each) : "",
    table(each, columns, { sortBy: "Computing", key: "Ranks", go: (rank) => showProcesses(rank.processes, rank.name) }),
    spreads("Kernel", "kernel", kernels), spreads("Range", "range", ranges)];
}

/** @type {() => (HTMLElement|string)[]} */
function memory() {
  const left = REPORT.memory.flatMap(({ process, name, never_freed }) =>
    never_freed.map((group) => ({ ...group, process, where: qualified(process, name) })));
  const showLeak = ({ process, last_at_ns, bytes }) =>
    showAllocation(process, last_at_ns ?? REPORT.processes[process].end_ns, `The last of the blocks of ${size(bytes)} never freed`);
  return [
    DATA.drawing.curves.length ? memoryChart() : "",
    table(REPORT.memory, [
      { title: "Memory of", value: (row) => qualified(row.process, row.name) },
      column("Peak", "peak_bytes", size),
      column("At", "peak_at_ns", duration),
      column("Never freed", "never_freed_bytes", size),
    ], { sortBy: "Peak", key: "Memory", go: (row) => showAllocation(row.process, row.peak_at_ns, `The peak of ${size(row.peak_bytes)}`) }),
    titled("Never freed", table(left, [
      { title: "Allocated by", value: ({ call, by_runtime }) => (by_runtime ? `the runtime, inside ${call}` : call ?? "(no call traced)") },
      column("In range", "range", (name) => name.slice(0, 40)),
      column("Memory of", "where"),
      column("Blocks", "count", integer),
      column("Size", "bytes", size),
      ...siteColumns(left),
    ], { sortBy: "Size", key: "Never freed", go: showLeak })),
    titled("All allocations and frees", table(REPORT.memory_operations,
      [column("Operation", "name"), column("Count", "count", integer), column("Total", "total_ns", duration), column("Size", "bytes", size)],
      { key: "Operations", go: (row) => showLongest("memory", row.name) })),
  ];
}

/** @type {() => (HTMLElement|string)[]} */
function ledger() {
  const isWhole = REPORT.ledger.every((account) => account.seen === account.recorded);
  const counts = ["Seen", "Recorded", "Dropped", "Unfinished"].map((title) => column(title, title.toLowerCase(), integer));
  const events = integer(total(REPORT.ledger, (account) => account.recorded));
  const reasons = REPORT.ledger.flatMap(({ domain, reasons }) => reasons.map(([reason, count]) => ({ name: `${domain}: ${reason}`, count })));
  return [
    isWhole ? make("div.card.padded", `${events} events seen and recorded, none dropped, none unfinished.`)
      : table(REPORT.ledger, [column("Domain", "domain"), ...counts], { sortBy: "Domain" }),
    table(reasons, [column("Reason", "name"), column("Count", "count", integer)], { sortBy: "Count" }),
    titled("Still open", table(REPORT.still_open,
      [column("Name", "name"), column("Kind", "kind"), column("Of", "process", processLabel), column("Thread", "thread")],
      { sortBy: "Kind", key: "Still open", go: showStillOpen })),
    make("p.muted.small", `Medians and percentiles are within ${percent(REPORT.percentile_error)} of the true ones.`),
  ];
}

/** @returns {void} */
function fillPage() {
  heading();
  const timed = (title, kind, rows, whole, ...more) => {
    const go = (row) => showLongest(kind, row.label ?? row.name);
    const name = { title, value: (row) => row.label ?? row.name };
    const detail = (row) => timesInDetail(row, () => go(row));
    return table(rows, [name, ...timeColumns(whole), ...more, ...siteColumns(rows)], { detail, go, key: title });
  };
  const named = (kind) => (row) => showLongest(kind, row.name);
  const ofAll = (rows, ns = total(rows, (row) => row.total_ns)) => () => ns;
  fill("findings", findings());
  fill("idle", causes());
  fill("steps", table(REPORT.steps?.outliers ?? [],
    [{ title: "Step", value: (step) => step.text.replaceAll("`", "") }, column("Duration", "duration_ns", duration), column("Over the median", "excess_ns", duration)],
    { sortBy: "Over the median", key: "Steps", go: (step) => showStep({ ...step, start: step.start_ns, ns: step.duration_ns }) }));
  fill("gpus", ...gpus());
  fill("path", ...criticalPath());
  fill("collectives", ...collectives());
  fill("ranks", ...ranks());
  const graphs = REPORT.graphs.map((graph) => ({ ...graph, name: `graph ${graph.id}`, sites: [] }));
  fill("kernels", timed("Kernel", "kernel", REPORT.kernels, () => DATA.whole_ns.kernels,
    column("Delay", "launch_delay_median_ns", duration),
    column("V/A/SGPRs", "vgprs", (_, row) => `${row.vgprs}/${row.accum_vgprs}/${row.sgprs}`),
    column("LDS", "lds_bytes", size), column("Scratch", "scratch_bytes", size)),
    titled("Graphs", timed("Graph", "graph", graphs, ofAll(graphs), column("Nodes", "nodes", integer), column("GPU time", "gpu_ns", duration))));
  fill("flame", flameGraph());
  fill("ranges",
    table(REPORT.range_tree, [
      column("Range", "name"),
      column("Count", "count", (count, { open }) => integer(count) + (open ? ` (${integer(open)} open)` : "")),
      column("Host time", "host_ns", duration),
      { title: "Mean", value: (node) => node.host_ns / node.count || 0, show: duration },
      column("GPU time", "gpu_ns", duration),
      column("Launches", "launches", integer),
    ], { isTree: true, sortBy: REPORT.range_tree.some((node) => node.gpu_ns) ? "GPU time" : "Host time", key: "Tree", go: named("range") }),
    titled("By name, with shares of all processes' time", timed("Range", "range", REPORT.ranges,
      ofAll([], total(REPORT.processes, (each) => each.end_ns - each.start_ns)), column("GPU time", "gpu_ns", duration))));
  const apis = Object.keys(DATA.whole_ns).filter((table) => table !== "kernels");
  fill("calls", ...apis.map((api) => timed(`${api.toUpperCase()} call`, "call",
    REPORT.calls.filter((call) => call.api === api), () => DATA.whole_ns[api], column("Failed", "failed", integer))));
  fill("copies", timed("Direction", "copy", REPORT.copies, ofAll(REPORT.copies),
    column("Size", "bytes", size), { title: "Bandwidth", value: (row) => row.bytes_per_second ?? 0, show: bandwidth }));
  fill("memory", ...memory());
  fill("marks",
    table(REPORT.marks, [column("Mark", "name"), column("Count", "count", integer)], { sortBy: "Count", key: "Marks", go: named("mark") }),
    table(REPORT.counters, [column("Counter", "name"), column("Samples", "count", integer), column("Max", "max"), column("Last", "last")],
      { sortBy: "Samples", key: "Counters", go: named("mark") }));
  fill("ledger", ...ledger());
}
