// Fills the page's sections from the report, and drops those that it has nothing for.

/** @type {(id: string, ...parts: (Node|string)[]) => void} */
function fill(id, ...parts) {
  const section = byId(id);
  if (parts.every((part) => part === "")) return void (section.hidden = true);
  section.append(...parts);
  const link = Object.assign(make("a", section.querySelector("h2").textContent), { href: `#${id}` });
  if (id !== "idle") document.querySelector("nav").append(link);
}

/** @type {(title: string, part: Node|string) => Node|string} */
const titled = (title, part) => part && make("div", make("h3", title), part);

/** @type {(parts: [string, number][]) => HTMLElement} */
const stack = (parts) => make("div.stack",
  ...parts.filter(([, ns]) => ns > 0).map(([background, ns]) => styled("span", { background, flex: `${ns} 1 0` })));

/** @type {(place: any, what: string) => void} */
function showGap({ gpu, thread, start_ns, end_ns }, what) {
  const { process, name } = REPORT.gpus[gpu];
  const text = `The largest gap (${what}): ${duration(end_ns - start_ns)} on ${qualified(process, name)}, ended by thread ${thread}.`;
  timeline.reveal(start_ns, end_ns, (row) => row.group.gpu === gpu, text);
}

/** @returns {void} */
function heading() {
  byId("untraced").append(...REPORT.untraced.map(({ text, remedy }) => make("p", make("b", text), ` ${remedy}`)));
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
  byId("notes").append(...notes.map((note) => make("li", note)));
  byId("notes").hidden = !notes.length;

  const elapsed = total(REPORT.gpus, (gpu) => gpu.end_ns - gpu.start_ns);
  const share = (label, field) => {
    const ns = total(REPORT.gpus, (gpu) => gpu[field]);
    return elapsed && [label, percent(ns / elapsed), `${duration(ns)} of ${duration(elapsed)}`];
  };
  const peak = REPORT.memory.find((memory) => memory.is_gpu);
  const figures = [
    ["Duration", duration(REPORT.duration_ns), elapsed ? `first GPU work at ${duration(FIRST_WORK)}` : "no GPU work"],
    share("GPU busy", "busy_ns"),
    share("Copying", "copying_ns"),
    share(REPORT.untraced.length ? "Idle or not traced" : "Idle", "idle_ns"),
    peak && ["Peak GPU memory", size(peak.peak_bytes), `on ${qualified(peak.process, peak.name)}`],
  ];
  byId("figures").append(...figures.filter(Boolean).map(([label, value, more]) => make("div.card", label, make("b", value), more)));
}

/** @type {() => HTMLElement|string} */
function findings() {
  const entry = ({ cause, name, share, text, remedy, largest }) => {
    // The name is in the sentence between backticks, and may hold some itself.
    const [from, to] = [text.indexOf("`"), text.lastIndexOf("`")];
    const words = from < 0 ? [text] : [text.slice(0, from), make("code", text.slice(from + 1, to)), text.slice(to + 1)];
    return make("div.finding", make("b", percent(share)), make("div", make("p", ...words), make("p.muted", remedy)),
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
    const link = button("button.plain", label, () => parts.length && showGap(parts[0].largest, label));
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
  const link = (ns, { largest, name, cause }) => button("button.plain.link", duration(ns), () => showGap(largest, name ?? cause));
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
    ]),
    titled("Idle time, by call, range or kernel", table(parts.sort((one, other) => other.total_ns - one.total_ns), [
      { title: "Cause", value: ({ cause, name }) => (name === null ? cause : `${cause}: ${name}`) },
      column("Gaps", "gaps", integer),
      column("Total", "total_ns", duration),
      { title: "Largest gap", value: ({ largest }) => largest.end_ns - largest.start_ns, show: link },
      ...siteColumns(parts),
    ])),
  ];
}

/** @type {() => (HTMLElement|string)[]} */
function criticalPath() {
  if (!REPORT.critical_path) return [];
  const { text, parts } = REPORT.critical_path;
  const label = ({ kind, name }) => kind.replace("_", " ") + (name === null ? "" : `: ${name}`);
  const columns = [{ title: "Part", value: label }, column("Total", "total_ns", duration), column("Share", "share", meter)];
  return [make("p", text), table(parts, columns)];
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
    ]),
  ];
}

/** @type {() => (HTMLElement|string)[]} */
function ranks() {
  if (!REPORT.ranks) return [];
  const { each, text, kernels, ranges } = REPORT.ranks;
  const spreads = (title, rows) => table(rows, [
    column(title, "name"),
    ...["Min", "Median", "Max"].map((label) => column(label, `${label.toLowerCase()}_ns`, duration)),
    { title: "Spread", value: (row) => row.max_ns - row.min_ns, show: duration },
    column("Fastest", "fastest", (rank) => each[rank].name),
    column("Slowest", "slowest", (rank) => each[rank]?.name ?? ""),
  ]);
  const columns = [column("Rank", "name"), column("Computing", "compute_ns", duration),
    column("In RCCL's kernels", "collective_ns", duration), column("Elapsed", "elapsed_ns", duration)];
  return [make("p", text), REPORT.gpus.length ? heatMap(each) : "", table(each, columns), spreads("Kernel", kernels), spreads("Range", ranges)];
}

/** @type {() => (HTMLElement|string)[]} */
function memory() {
  const left = REPORT.memory.flatMap(({ process, name, never_freed }) =>
    never_freed.map((group) => ({ ...group, where: qualified(process, name) })));
  return [
    DATA.drawing.curves.length ? memoryChart() : "",
    table(REPORT.memory, [
      { title: "Memory of", value: (row) => qualified(row.process, row.name) },
      column("Peak", "peak_bytes", size),
      column("At", "peak_at_ns", duration),
      column("Never freed", "never_freed_bytes", size),
    ]),
    titled("Never freed", table(left, [
      { title: "Allocated by", value: ({ call, by_runtime }) => (by_runtime ? `the runtime, inside ${call}` : call ?? "(no call traced)") },
      column("In range", "range", (name) => name.slice(0, 40)),
      column("Memory of", "where"),
      column("Blocks", "count", integer),
      column("Size", "bytes", size),
      ...siteColumns(left),
    ])),
    table(REPORT.memory_operations,
      [column("Operation", "name"), column("Count", "count", integer), column("Total", "total_ns", duration), column("Size", "bytes", size)]),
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
      : table(REPORT.ledger, [column("Domain", "domain"), ...counts]),
    table(reasons, [column("Reason", "name"), column("Count", "count", integer)]),
    titled("Still open", table(REPORT.still_open,
      [column("Name", "name"), column("Kind", "kind"), column("Of", "process", processLabel), column("Thread", "thread")])),
    make("p.muted.small", `Medians and percentiles are within ${percent(REPORT.percentile_error)} of the true ones.`),
  ];
}

/** @returns {void} */
function sayWhatIsSummarised() {
  const { grain_ns, left_out } = DATA.drawing;
  byId("summarised").textContent = [
    grain_ns && `The timeline is summarised: events that together fit within ${duration(grain_ns)} are one slice. ` +
      "Tables and findings count every event. For all the detail, make a page of a shorter time, with --from and --to.",
    left_out + timeline.hidden && `${integer(left_out + timeline.hidden)} events are not drawn, as there are too many rows.`,
  ].filter(Boolean).join(" ");
}

/** @returns {void} */
function main() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  setTheme(prefersDark.matches);
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme !== "dark");
  heading();
  timeline.start();
  sayWhatIsSummarised();

  const detail = timesInDetail;
  const timed = (title, rows, whole, ...more) => table(rows, [column(title, "name"), ...timeColumns(whole), ...more, ...siteColumns(rows)], { detail });
  const ofAll = (rows, ns = total(rows, (row) => row.total_ns)) => () => ns;
  fill("findings", findings());
  fill("idle", causes());
  fill("timeline", timeline.rows.length ? make("span") : "");
  fill("gpus", ...gpus());
  fill("path", ...criticalPath());
  fill("collectives", ...collectives());
  fill("ranks", ...ranks());
  fill("kernels", timed("Kernel", REPORT.kernels, () => DATA.whole_ns.kernels,
    column("Delay", "launch_delay_median_ns", duration),
    column("V/A/SGPRs", "vgprs", (_, row) => `${row.vgprs}/${row.accum_vgprs}/${row.sgprs}`),
    column("LDS", "lds_bytes", size), column("Scratch", "scratch_bytes", size)));
  fill("ranges",
    table(REPORT.range_tree, [
      column("Range", "name"),
      column("Count", "count", (count, { open }) => integer(count) + (open ? ` (${integer(open)} open)` : "")),
      column("Host time", "host_ns", duration),
      { title: "Mean", value: (node) => node.host_ns / node.count || 0, show: duration },
      column("GPU time", "gpu_ns", duration),
      column("Launches", "launches", integer),
    ], { isTree: true }),
    titled("By name, with shares of all processes' time", timed("Range", REPORT.ranges,
      ofAll([], total(REPORT.processes, (each) => each.end_ns - each.start_ns)), column("GPU time", "gpu_ns", duration))));
  const apis = Object.keys(DATA.whole_ns).filter((table) => table !== "kernels");
  fill("calls", ...apis.map((api) => timed(`${api.toUpperCase()} call`,
    REPORT.calls.filter((call) => call.api === api), () => DATA.whole_ns[api], column("Failed", "failed", integer))));
  fill("copies", timed("Direction", REPORT.copies, ofAll(REPORT.copies),
    column("Size", "bytes", size), { title: "Bandwidth", value: (row) => row.bytes_per_second ?? 0, show: bandwidth }));
  fill("memory", ...memory());
  fill("marks",
    table(REPORT.marks, [column("Mark", "name"), column("Count", "count", integer)]),
    table(REPORT.counters, [column("Counter", "name"), column("Samples", "count", integer), column("Max", "max"), column("Last", "last")]));
  fill("ledger", ...ledger());
}

main();
