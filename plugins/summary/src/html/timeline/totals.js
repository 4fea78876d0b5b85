// @ts-check
// The totals of a marked time, by name.

/** @typedef {{label: Label, count: number, ns: number}} Total */

/**
 * From the overview. Its index is divided by proportion where one of its slices is only partly inside.
 * @type {(span: Span) => {totals: Total[], isExact: boolean}}
 */
function totalsFromOverview({ from, to }) {
  /** @type {Map<Label, Total>} */
  const totals = new Map();
  let isExact = DATA.drawing.is_index_whole;
  for (const { label, slices } of allSeries()) {
    for (const slice of slices) {
      const share = shareIn(slice, from, to);
      if (share === 0) continue;
      const sum = totals.get(label) ?? { label, count: 0, ns: 0 };
      totals.set(label, sum);
      sum.count += slice.count === 1 ? 1 : slice.count * share;
      sum.ns += slice.inside * share;
      isExact &&= slice.count === 1 || share === 1;
    }
  }
  return { totals: [...totals.values()], isExact };
}

/** @type {(span: Span, totals: Total[], isExact: boolean) => void} */
function showTotalsTable({ from, to }, totals, isExact) {
  const rows = totals.filter(({ count }) => count >= 0.5).map(({ label, count, ns }) =>
    ({ name: label.text, kind: label.kind, count: Math.round(count), total_ns: Math.round(ns) }));
  const about = isExact ? "" : "about ";
  /** @type {(title: string, kind: Kind) => HTMLElement | string} */
  const ofKind = (title, kind) => {
    const own = rows.filter((row) => row.kind === kind);
    const sums = `${about}${integer(total(own, (row) => row.count))} in ${duration(total(own, (row) => row.total_ns))}`;
    return own.length ? fact(title, sums) : "";
  };
  const working = total([...REPORT.gpus.keys()], (gpu) => timeline.working(gpu, from, to)) / REPORT.gpus.length;
  const summary = make("dl", REPORT.gpus.length ? fact("GPUs working", about + percent(working)) : "",
    ofKind("Kernels", "kernel"), ofKind("Copies", "copy"), ofKind("Calls", "call"),
    make("div", button("button", "Zoom to it", zoomToChosen)));
  const columns = [column("Name", "name"), column("Kind", "kind"), column("Count", "count", integer), column("Total", "total_ns", duration)];
  /** @type {(row: {name: string, kind: Kind}) => void} */
  const go = ({ name, kind }) => inBackground(async () => {
    const found = await sift(allProcesses(), from, to, { kinds: [kind], name });
    if (found.length) showEvent(found.reduce((best, slice) => (slice.inside > best.inside ? slice : best)));
    else showLongest(kind, name);
  });
  byId("details").replaceChildren(summary, table(rows, columns, { firstRows: 6, go }));
}

/**
 * Events that are only partly inside count, with the part of their time that is.
 * @param {Span} marked
 */
function showTotals(marked) {
  if (marked.to <= marked.from) return byId("details").replaceChildren();
  const { totals, isExact } = totalsFromOverview(marked);
  showTotalsTable(marked, totals, isExact);
  if (!asksServer() || eventsIn(allProcesses(), marked.from, marked.to) > MOST_EVENTS) return;
  inBackground(async () => {
    const { labels } = await readExcerpt(allProcesses(), marked.from, marked.to, {});
    if (timeline.marked !== marked || timeline.selected) return;
    showTotalsTable(marked, labels.map((label) => ({ label, count: label.tally[0], ns: label.tally[1] })), true);
  });
}
