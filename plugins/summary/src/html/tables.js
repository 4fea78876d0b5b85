// Tables that sort by any column, filter by name and show their rows a page at a time.

/**
 * @typedef {{title: string, value: (row: any) => number|string, show?: (value: any, row: any) => Node|string}} Column
 *   The first column is the name.
 */

const FIRST_ROWS = 12;
const MORE_ROWS = 100;

/** @type {(title: string, field: string, show?: Column["show"]) => Column} */
const column = (title, field, show) => ({ title, value: (row) => row[field] ?? "", show });

/** @type {(fraction: number) => HTMLElement} */
const meter = (fraction) =>
  make("span", percent(fraction), make("span.meter", styled("span", { width: percent(fraction) })));

/** @type {(whole: (row: any) => number) => Column[]} */
const timeColumns = (whole) => [
  column("Count", "count", integer),
  column("Total", "total_ns", duration),
  { title: "Share", value: (row) => row.total_ns / whole(row) || 0, show: meter },
  column("Median", "median_ns", duration),
  column("p99", "p99_ns", duration),
  column("Max", "max_ns", duration),
  { title: "Spread", value: (row) => row.p99_ns / row.median_ns || 0, show: (_, row) => sparkline(row.histogram) },
];

/** @type {(site: any) => string} */
const siteName = (site) => {
  const place = site.location.split("/").at(-1);
  return site.function ? `${site.function} (${place})` : place;
};

/** The most frequent site, or for the program's own code those before and after it. @type {Column} */
const SITE_COLUMN = {
  title: "Site",
  value: ({ sites, between }) => (between?.length
    ? [between[0].before, between[0].after].map((site) => (site ? siteName(site) : "?")).join(" → ")
    : sites.slice(0, 1).map(siteName).join("")),
  show: (text) => Object.assign(make("div.site", make("bdi", text)), { title: text }),
};

/** @type {(rows: any[]) => Column[]} */
const siteColumns = (rows) => (rows.some((row) => row.sites.length) ? [SITE_COLUMN] : []);

/** @type {(row: any, go: () => void) => HTMLElement} */
function timesInDetail(row, go) {
  const figures = [["min", row.min_ns], ["p25", row.p25_ns], ["median", row.median_ns], ["p75", row.p75_ns],
    ["p99", row.p99_ns], ["max", row.max_ns], ["standard deviation", row.deviation_ns]];
  const facts = figures.map(([label, ns]) => `${label} ${duration(ns)}`);
  if (row.untimed) facts.push(`${integer(row.untimed)} untimed`);
  if (row.symbol) facts.push(`p99 of the launch delay ${duration(row.launch_delay_p99_ns)}`);
  return make("div", make("code", row.full_name || row.name), row.histogram.length ? histogram(row) : "",
    make("p.muted", facts.join(" · ")),
    ...row.sites.map((site) => make("p", `${integer(site.count)} at `, make("code", `${site.function ?? ""} ${site.location}`))),
    button("button", "Show the longest on the timeline", go));
}

/**
 * How each table that has a key is sorted, filtered and opened. That outlasts a growing trace's new rows.
 * @type {Map<string, {sortBy: string, direction: number, limit: number, wanted: string, toggled: Set<string>}>}
 */
const TABLE_VIEWS = new Map();

/**
 * With `isTree`, rows have a `depth`, come after their parents, and sort among their siblings.
 * `sortBy` is a column's title, and `go` shows a row's place on the timeline.
 * @type {(rows: any[], columns: Column[], options?: {detail?: (row: any) => Node, isTree?: boolean, sortBy?: string,
 *   go?: (row: any) => void, key?: string, firstRows?: number}) => HTMLElement|string}
 */
function table(rows, columns, { detail, isTree, sortBy = "Total", go, key, firstRows = isTree ? 40 : FIRST_ROWS } = {}) {
  if (!rows.length) return "";
  const children = new Map([[null, []]]);
  const path = [];
  for (const row of rows) {
    path.length = isTree ? row.depth : 0;
    children.get(path.at(-1) ?? null).push(row);
    children.set(row, []);
    path.push(row);
  }
  const directionOf = (title) => (typeof columns.find((each) => each.title === title).value(rows[0]) === "string" ? 1 : -1);
  const view = TABLE_VIEWS.get(key) ?? { sortBy, direction: directionOf(sortBy), limit: firstRows, wanted: "", toggled: new Set() };
  if (key) TABLE_VIEWS.set(key, view);
  const nameOf = (row) => `${row.depth} ${columns[0].value(row)}`;
  const isOpen = (row) => view.toggled.has(nameOf(row)) !== Boolean(isTree && (rows.length <= 40 || row.depth < 1));
  const body = make("tbody");
  const more = button("button.more", "", () => {
    const shown = body.children.length;
    view.limit += MORE_ROWS;
    refresh();
    const first = body.children[shown];
    (first.querySelector("button") ?? Object.assign(first, { tabIndex: -1 })).focus({ preventScroll: true });
  });

  const listed = () => {
    const { direction, wanted } = view;
    const sortedBy = columns.find((each) => each.title === view.sortBy);
    const compare = (one, other) => {
      const [first, second] = [sortedBy.value(one), sortedBy.value(other)];
      return direction * (typeof first === "string" ? first.localeCompare(second, "en", { numeric: true }) : first - second);
    };
    const ordered = (rows) => (sortedBy ? rows.toSorted(compare) : rows);
    if (wanted) return ordered(rows.filter((row) => columns[0].value(row).toLowerCase().includes(wanted)));
    const below = (parent) =>
      ordered(children.get(parent)).flatMap((row) => (isOpen(row) ? [row, ...below(row)] : [row]));
    return below(null);
  };
  const nameCell = (row, place) => {
    const name = columns[0].value(row) || "(no name)";
    let content = make(isTree ? "span.leaf" : "span", name);
    if (detail || children.get(row).length) {
      content = button("button.plain", name, () => {
        if (!view.toggled.delete(nameOf(row))) view.toggled.add(nameOf(row));
        refresh();
        body.querySelector(`[data-place="${place}"]`).focus({ preventScroll: true });
      });
      [content.ariaExpanded, content.dataset.place] = [String(isOpen(row)), place];
    }
    const cell = styled("td.left.name", { paddingLeft: `${12 + 18 * Math.min(isTree ? row.depth : 0, 16)}px` }, content);
    return Object.assign(cell, { title: name });
  };
  const lines = (row, place) => {
    const cells = columns.slice(1).map(({ value, show = String }) => make("td", show(value(row), row)));
    if (go) cells.push(make("td.go", Object.assign(button("button.plain.link", "Show", () => go(row)), { title: "Show on the timeline" })));
    const line = make("tr", nameCell(row, place), ...cells);
    if (!detail || !isOpen(row)) return [line];
    return [line, make("tr.detail", Object.assign(make("td", make("div", detail(row))), { colSpan: cells.length + 1 }))];
  };
  const refresh = () => {
    for (const canvas of body.querySelectorAll("canvas")) {
      PAINTERS.delete(canvas);
      RESIZES.unobserve(canvas);
    }
    const all = listed();
    body.replaceChildren(...all.slice(0, view.limit).flatMap(lines));
    more.hidden = all.length <= view.limit;
    more.textContent = `Show more (${integer(all.length - view.limit)} left)`;
    headers.forEach((header, place) => {
      header.ariaSort = columns[place].title !== view.sortBy ? null : view.direction > 0 ? "ascending" : "descending";
    });
  };

  const headers = columns.map((each, place) => make(place ? "th" : "th.left", button("button", each.title, () => {
    view.direction = each.title === view.sortBy ? -view.direction : directionOf(each.title);
    view.sortBy = each.title;
    refresh();
  })));
  const filter = Object.assign(make("input"), { type: "search", placeholder: "Filter by name", ariaLabel: "Filter by name", value: view.wanted });
  filter.oninput = () => refresh((view.wanted = filter.value.trim().toLowerCase()));
  refresh();
  return make("div.card", rows.length > Math.max(firstRows, FIRST_ROWS) ? make("div.toolbar", filter) : "",
    make("div.scroller", make("table", make("thead", make("tr", ...headers, go ? make("th.go") : "")), body)), more);
}
