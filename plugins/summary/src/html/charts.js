// Histograms of durations, the memory curves, and the heat map of ranks by time.

/** @type {(canvas: HTMLElement, label: string) => HTMLElement} */
const described = (canvas, label) => Object.assign(canvas, { role: "img", ariaLabel: label });

/**
 * Where a duration lies on a histogram's logarithmic axis, from 0 to 1. A narrow one is widened.
 * @type {(bins: number[][]) => {place: (ns: number) => number, low: number, high: number}}
 */
function logAxis(bins) {
  const [first, last] = [Math.log(bins[0][0] + 1), Math.log(bins.at(-1)[1] + 1)];
  const margin = Math.max(0.5 - (last - first), 0) / 2;
  const [low, high] = [first - margin, last + margin];
  return { place: (ns) => (Math.log(ns + 1) - low) / (high - low), low, high };
}

/** @type {(bins: number[][]) => Node|string} */
function sparkline(bins) {
  if (!bins.length) return "";
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [picture, path] = [svg("svg"), svg("path")];
  const [{ place }, most] = [logAxis(bins), highest(bins, (bin) => bin[2])];
  const bar = ([from, to, count]) => {
    const width = Math.max(94 * (place(to) - place(from)) - 0.4, 1.5);
    return `M${94 * place(from)} 18v${-2 - (16 * count) / most}h${width}V18z`;
  };
  path.setAttribute("d", bins.map(bar).join(""));
  picture.setAttribute("class", "spark");
  picture.setAttribute("aria-hidden", "true");
  picture.append(path);
  return picture;
}

/** @type {(times: any) => HTMLElement} */
function histogram(times) {
  const bins = times.histogram;
  const [{ place, low, high }, most] = [logAxis(bins), highest(bins, (bin) => bin[2])];
  const canvas = described(make("canvas"), `Durations from ${duration(times.min_ns)} to ${duration(times.max_ns)}`);
  const xOf = (ns) => 44 + place(ns) * (canvas.clientWidth - 76);
  paintWith(canvas, (pen, width, height) => {
    const [top, bottom] = [18, height - 20];
    for (const [from, to, count] of bins) {
      const tall = Math.max(((bottom - top) * count) / most, 2);
      box(pen, THEME.accent, xOf(from), bottom - tall, Math.max(xOf(to) - xOf(from) - 1, 2), tall);
    }
    box(pen, THEME.muted, 40, bottom, width - 68, 1);
    pen.textAlign = "center";
    const last = width < 480 ? 2 : 5;
    for (let tick = 0; tick <= last; tick++) {
      const ns = Math.max(Math.exp(low + ((high - low) * tick) / last) - 1, 0);
      write(pen, THEME.muted, duration(ns), xOf(ns), bottom + 12);
    }
    for (const [label, ns, side] of [["median ", times.median_ns, "right"], [" p99", times.p99_ns, "left"]]) {
      box(pen, THEME.alert, xOf(ns), 2, 1, bottom - 2);
      pen.textAlign = side;
      write(pen, THEME.alert, label, xOf(ns), 8);
    }
    pen.textAlign = "right";
    write(pen, THEME.muted, integer(most), 38, top + 4, 38);
  });
  canvas.onpointermove = (event) => {
    const bin = bins.find(([from, to]) => xOf(from) - 1 <= event.offsetX && event.offsetX <= xOf(to) + 1);
    showTip(event, bin && `${integer(bin[2])} from ${duration(bin[0])} to ${duration(bin[1])}`);
  };
  canvas.onpointerleave = () => showTip(null);
  return canvas;
}

/** @type {(pen: CanvasRenderingContext2D, from: number, to: number, left: number, right: number, y: number) => void} */
function timeAxis(pen, from, to, left, right, y) {
  const { values, step } = ticks(from, to, (right - left) / 110);
  pen.textAlign = "center";
  for (const time of values) write(pen, THEME.muted, moment(time, step), left + ((right - left) * (time - from)) / (to - from), y);
}

/**
 * The curves with the highest peaks: the GPUs', or the host's if no GPU has one.
 * @type {() => HTMLElement}
 */
function memoryChart() {
  const colours = ["#3b74e8", "#14a394", "#f0802b", "#d6409f", "#8e5fd8", "#c9a014", "#7f9c3a", "#e5484d"];
  const peak = (curve) => highest(curve.points, (point) => point[1]);
  const ofGpus = DATA.drawing.curves.filter((curve) => curve.is_gpu);
  const all = ofGpus.length ? ofGpus : DATA.drawing.curves;
  const curves = all.toSorted((one, other) => peak(other) - peak(one)).slice(0, colours.length);
  const most = Math.max(peak(curves[0]), 1);
  const canvas = described(make("canvas"), `Memory in use over time, with a peak of ${size(most)}`);
  canvas.id = "curve";
  const left = 70;
  paintWith(canvas, (pen, width, height) => {
    const xOf = (time) => left + shareOfRun(time) * (width - left - 24);
    const yOf = (bytes) => height - 22 - (bytes / most) * (height - 32);
    pen.textAlign = "right";
    for (const bytes of [0, most / 2, most]) {
      box(pen, THEME.line, left, yOf(bytes), width - left - 24, 1);
      write(pen, THEME.muted, size(bytes), left - 8, yOf(bytes));
    }
    timeAxis(pen, RUN_START, RUN_END, left, width - 24, height - 8);
    curves.forEach(({ points, process }, index) => {
      let level = 0;
      pen.beginPath();
      for (const [time, highest, last] of points) {
        [level, highest, last].forEach((bytes) => pen.lineTo(xOf(time), yOf(bytes)));
        level = last;
      }
      const end = xOf(REPORT.processes[process].end_ns);
      pen.lineTo(end, yOf(level));
      [pen.strokeStyle, pen.fillStyle, pen.lineWidth] = [colours[index], `${colours[index]}18`, 1.5];
      pen.stroke();
      pen.lineTo(end, yOf(0));
      pen.fill();
    });
  });
  canvas.onpointermove = (event) => {
    const time = partWay(clamp((event.offsetX - left) / (canvas.clientWidth - left - 24), 0, 1));
    const line = ({ points, process, name }) =>
      `${qualified(process, name)}: ${size(points.findLast((point) => point[0] <= time)?.[2] ?? 0)}`;
    showTip(event, [`at ${duration(time)}`, ...curves.map(line)].join("\n"));
  };
  canvas.onpointerleave = () => showTip(null);
  canvas.onclick = (event) => {
    // It leads to the change that is drawn nearest to the click.
    const [width, height] = [canvas.clientWidth - left - 24, canvas.clientHeight];
    const distance = ([time, bytes]) =>
      Math.hypot(left + shareOfRun(time) * width - event.offsetX, height - 22 - (bytes / most) * (height - 32) - event.offsetY);
    const changes = curves.flatMap((curve) => curve.points.map((point) => ({ ...curve, point })));
    const { process, name, point } = changes.reduce((best, each) => (distance(each.point) < distance(best.point) ? each : best));
    showAllocation(process, point[0], `${qualified(process, name)}: ${size(point[1])} in use`);
  };
  const key = ({ process, name }, index) =>
    make("span", styled("span.dot", { background: colours[index] }), qualified(process, name));
  const rest = all.length > curves.length ? `and ${all.length - curves.length} with lower peaks` : "";
  return make("div.card.padded", canvas, make("div.legend", ...curves.map(key), rest));
}

/**
 * How much of each moment each rank's GPUs worked. A cell leads to its place on the timeline.
 * @type {(ranks: any[]) => HTMLElement}
 */
function heatMap(ranks) {
  const [columns, left] = [120, innerWidth < 600 ? 56 : 100];
  const tall = clamp(480 / ranks.length, 1, 22);
  const gpusOf = Map.groupBy(REPORT.gpus.keys(), (gpu) => REPORT.gpus[gpu].process);
  const edges = (column) => [column, column + 1].map((edge) => FIRST_WORK + ((LAST_WORK - FIRST_WORK) * edge) / columns);
  const shares = ranks.map(({ processes }) => {
    const gpus = processes.flatMap((process) => gpusOf.get(process) ?? []);
    const share = (_, column) => total(gpus, (gpu) => timeline.working(gpu, ...edges(column))) / gpus.length || 0;
    return Array.from({ length: columns }, share);
  });
  const canvas = styled("canvas", { height: `${ranks.length * tall + 22}px`, cursor: "pointer" });
  Object.assign(canvas, { id: "heat", tabIndex: 0, role: "application" });
  canvas.ariaLabel = "GPU use by rank and time. Arrows move, and Enter shows the cell on the timeline.";
  const status = Object.assign(make("span"), { role: "status", id: "cell" });
  const wide = () => (canvas.clientWidth - left - 24) / columns;
  let cursor = null;
  const paint = paintWith(canvas, (pen, width, height) => {
    shares.forEach((row, rank) => {
      const [y, filled] = [rank * tall, tall - (tall > 6)];
      box(pen, THEME.stripe, left, y, columns * wide(), filled);
      row.forEach((share, column) => {
        const [from, to] = [column, column + 1].map((edge) => Math.round(left + edge * wide()));
        pen.globalAlpha = share;
        box(pen, THEME.accent, from, y, to - from, filled);
      });
      pen.globalAlpha = 1;
      const colour = rank === REPORT.ranks.slowest ? THEME.alert : THEME.muted;
      if (rank % Math.ceil(13 / tall) === 0) write(pen, colour, ranks[rank].name, 0, y + Math.max(tall / 2, 6), left - 4);
    });
    timeAxis(pen, FIRST_WORK, LAST_WORK, left, width - 24, height - 8);
    pen.strokeStyle = THEME.text;
    if (cursor) pen.strokeRect(left + cursor[1] * wide(), cursor[0] * tall, wide(), tall);
  });
  const describe = ([rank, column]) =>
    `${ranks[rank].name}: its GPUs worked ${percent(shares[rank][column])} of the time at ${duration(edges(column)[0])}`;
  const within = (rank, column) => [clamp(rank, 0, ranks.length - 1), clamp(column, 0, columns - 1)];
  const cellAt = (event) => within(Math.floor(event.offsetY / tall), Math.floor((event.offsetX - left) / wide()));
  const open = (cell) => {
    const [from, to] = edges(cell[1]);
    showTime({ from, to }, firstLaneOf(ranks[cell[0]].processes), describe(cell));
  };
  canvas.onpointermove = (event) => showTip(event, describe(cellAt(event)));
  canvas.onpointerleave = () => showTip(null);
  canvas.onclick = (event) => open(cellAt(event));
  canvas.onkeydown = (event) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Enter: [0, 0] }[event.key];
    if (!move) return;
    event.preventDefault();
    cursor = within((cursor?.[0] ?? 0) + move[0], (cursor?.[1] ?? 0) + move[1]);
    status.textContent = describe(cursor);
    paint();
    if (event.key === "Enter") open(cursor);
  };
  const ramp = styled("span.dot", { width: "80px", margin: "0 8px", background: "linear-gradient(90deg, var(--stripe), var(--accent))" });
  return make("div.card.padded", canvas, make("div.legend", make("span", "GPUs idle", ramp, "working"), status));
}
