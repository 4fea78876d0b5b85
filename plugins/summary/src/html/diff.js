// @ts-check
// The page of `diff --html`: two runs side by side, and each row of their comparison.

/** @type {DiffJson} */
const COMPARISON = EMBEDDED;
const SIDE_COLOURS = ["var(--muted)", "var(--accent)"];

/** @type {(id: string, title: string, ...parts: (Node | string)[]) => HTMLElement | string} */
const diffSection = (id, title, ...parts) =>
  parts.some(Boolean) ? Object.assign(make("section", make("h2", title), ...parts), { id }) : "";

/**
 * A bar that is as long as its parts, on a scale that both sides share.
 * @type {(parts: [string, number][], scale: number) => HTMLElement}
 */
function scaledStack(parts, scale) {
  const spans = parts.filter(([, ns]) => ns > 0).map(([background, ns]) => styled("span", { background, flex: `${ns} 1 0` }));
  return styled("div.stack", { width: percent(total(parts, ([, ns]) => ns) / scale), minWidth: "2px" }, ...spans);
}

/** @type {(run: DiffRunJson, side: number) => HTMLElement} */
function sideCard(run, side) {
  const { runs, labels, diff } = COMPARISON;
  /** @type {(run: DiffRunJson, field: "busy_ns" | "copying_ns" | "idle_ns") => number} */
  const sum = ({ gpus }, field) => total(gpus, (gpu) => gpu[field]);
  /** @type {(run: DiffRunJson) => number} */
  const elapsed = (run) => sum(run, "busy_ns") + sum(run, "copying_ns") + sum(run, "idle_ns");
  const figures = [
    ["Duration", duration(run.duration_ns)],
    run.steps && [`Median of ${counted(run.steps.count, "step")}`, duration(run.steps.median_ns)],
    elapsed(run) && ["GPU busy", percent(sum(run, "busy_ns") / elapsed(run))],
  ].flatMap((figure) => (figure ? [make("div", figure[0], make("b", figure[1]))] : []));
  const card = make("div.card.padded.side",
    make("h3", styled("span.dot", { background: SIDE_COLOURS[side] }), labels[side]),
    make("p", make("code", diff.commands[side])), make("p.muted.small", run.hardware.join(" · ")), make("div.figures", ...figures));

  if (run.steps) {
    const canvas = /** @type {HTMLCanvasElement} */ (described(make("canvas.strip"), `The lengths of the steps of ${labels[side]}`));
    const scale = highest(runs, ({ steps }) => (steps ? stepScale(stepBars(steps), steps.median_ns) : 0));
    stepStrip(canvas, stepBars(run.steps), { median: run.steps.median_ns, scale, gutter: () => 60 });
    card.append(canvas);
  }
  /** @type {[string, string, number][]} */
  const parts = [["var(--accent)", "kernels", sum(run, "busy_ns")], ["var(--copy)", "copying only", sum(run, "copying_ns")]];
  const colours = new Map(Object.entries(CAUSE_COLOURS));
  for (const [cause, ns] of run.idle) parts.push([colours.get(cause) ?? "var(--idle)", `idle: ${CAUSE_LABELS.get(cause)}`, ns]);
  const lines = parts.filter(([, , ns]) => ns > 0).map(([background, label, ns]) =>
    make("tr", make("td.left", styled("span.dot", { background }), label), make("td", duration(ns))));
  if (lines.length) {
    card.append(make("h3", "The GPUs' time"), scaledStack(parts.map(([colour, , ns]) => [colour, ns]), highest(runs, elapsed)), make("table.causes", ...lines));
  }
  return card;
}

/** @returns {HTMLElement | string} */
function whySection() {
  const { why } = COMPARISON;
  if (!why) return "";
  const heading = make("tr", make("th.left", "Part"), ...why.headers.map((title) => make("th", title)), make("th"));
  const lines = why.lines.map(({ lead, name, cells, remark }) => make("tr",
    make("td.left.name", [lead, name].filter(Boolean).join(": ")),
    ...why.headers.map((_, index) => make("td", cells[index] ?? "")), make("td.muted", remark)));
  return diffSection("why", "Why", make("p.muted", why.title.replace("Why, ", "")), make("div.card.scroller.tall", make("table.fixed", heading, ...lines)));
}

/**
 * The durations of a kernel in both runs, on one axis.
 * @type {(row: DiffRowJson) => HTMLElement}
 */
function pairedHistograms({ name }) {
  const sides = COMPARISON.runs.map((run) => run.histograms.find(([own]) => own === name)?.[1] ?? []);
  const all = sides.flat().sort((one, other) => one[0] - other[0]);
  if (!all.length) return make("code", name);
  const { place, low, high } = logAxis(all);
  const canvas = /** @type {HTMLCanvasElement} */ (described(make("canvas"), `The durations of ${name} in both runs`));
  paintWith(canvas, (pen, width, height) => {
    /** @type {(ns: number) => number} */
    const xOf = (ns) => 40 + place(ns) * (width - 80);
    const band = (height - 20) / 2;
    sides.forEach((bins, side) => {
      const most = highest(bins, (bin) => bin[2]);
      write(pen, THEME.muted, "AB"[side], 8, (side + 0.5) * band);
      box(pen, THEME.line, 36, (side + 1) * band, width - 72, 1);
      for (const [from, to, count] of bins) {
        box(pen, side ? THEME.accent : THEME.muted, xOf(from), (side + 1) * band, Math.max(xOf(to) - xOf(from) - 1, 2), -Math.max(((band - 8) * count) / most, 2));
      }
    });
    pen.textAlign = "center";
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
      const ns = Math.max(Math.exp(low + (high - low) * share) - 1, 0);
      write(pen, THEME.muted, duration(ns), xOf(ns), height - 8);
    }
  });
  return make("div", make("code", name), canvas);
}

/** @type {(kind: string, title: string) => HTMLElement | string} */
function rowsSection(kind, title) {
  const rows = COMPARISON.diff.rows.filter((row) => row.kind === kind);
  const scale = highest(rows, ({ a, b }) => Math.max(a?.total_ns ?? 0, b?.total_ns ?? 0));
  /** @type {(fraction: number) => string} */
  const signed = (fraction) => `${fraction < 0 ? "−" : "+"}${percent(Math.abs(fraction))}`;
  /** @type {(row: DiffRowJson, side: number) => number} */
  const timeOf = (row, side) => row.times_ns?.[side] ?? [row.a, row.b][side]?.total_ns ?? -1;
  /** @type {Record<string, string>} */
  const units = { each: "each", step: "a step", run: "the run" };
  /** @type {Column[]} */
  const columns = [
    column("Name", "name"),
    { title: "Verdict", value: (row) => row.verdict, show: (verdict, row) => make(`span.verdict.${verdict}`, row.over_limit ? "over the limit" : verdict) },
    ...["A", "B"].map((letter, side) => ({
      title: `Time ${letter}`,
      value: (/** @type {DiffRowJson} */ row) => timeOf(row, side),
      show: (/** @type {number} */ ns) => (ns < 0 ? "–" : duration(ns)),
    })),
    { title: "For", value: (row) => units[row.unit ?? "run"] },
    { title: "Change", value: (row) => row.change ?? 0, show: (change, row) => (row.change === null ? "" : signed(change)) },
    { title: "Noise", value: (row) => row.noise ?? 0, show: (noise, row) => (row.noise === null ? "" : `±${percent(noise)}`) },
    { title: "Count A", value: (row) => row.a?.count ?? 0, show: integer },
    { title: "Count B", value: (row) => row.b?.count ?? 0, show: integer },
    {
      title: "Difference in all",
      value: (row) => Math.abs((row.b?.total_ns ?? 0) - (row.a?.total_ns ?? 0)),
      show: (_, row) => make("div.paired", ...[row.a, row.b].map((own, side) => scaledStack([[SIDE_COLOURS[side], own?.total_ns ?? 0]], scale))),
    },
  ];
  const options = { sortBy: "Difference in all", detail: kind === "kernel" ? pairedHistograms : undefined };
  return diffSection(kind, title, table(rows, columns, options));
}

function showComparison() {
  const { diff, answer, outcome, tally, runs, kinds, causes, row_limit } = COMPARISON;
  causes.forEach(([cause, label]) => CAUSE_LABELS.set(cause, label));
  document.title = "Two runs · rocscope";
  const cut = row_limit === null ? [] : [`Only the first ${integer(row_limit)} rows are here; \`rocscope diff --json\` has all.`];
  const notes = [...diff.notes, ...cut].map((note) => make("li", note));
  byId("page").append(
    ...[...diff.untraced, ...diff.defects].map((line) => make("div.alert", line)),
    make("h1.answer", answer ?? "Two runs"),
    make("p.muted", tally),
    outcome ? make(diff.failed ? "div.alert" : "p", make("b", outcome)) : "",
    notes.length ? Object.assign(make("ul", ...notes), { id: "notes" }) : "",
    diffSection("sides", "Runs", make("div.halves", ...runs.map(sideCard))),
    whySection(),
    ...kinds.map(([kind, title]) => rowsSection(kind, title)),
  );
  listSections();
}

startTheme();
showComparison();
