// @ts-check
// A strip with a bar for each step, as tall as the step was long.

/**
 * The sampled steps and the outliers, in their order.
 * @type {(steps: StepsJson) => StepBar[]}
 */
function stepBars({ sample, outliers }) {
  /** @type {(step: StepJson, kind: StepBar["kind"]) => [number, StepBar]} */
  const entry = ({ number, start_ns, duration_ns, process, text }, kind) =>
    [number, { name: `step ${number}`, start: start_ns, ns: duration_ns, kind, process, text }];
  const byNumber = new Map([...sample.map((step) => entry(step, "steady")), ...outliers.map((step) => entry(step, "outlier"))]);
  return [...byNumber].sort(([one], [other]) => one - other).map(([, bar]) => bar);
}

/**
 * The height of the strip in nanoseconds. One very long step is cut, so that it does not flatten the rest.
 * @type {(bars: StepBar[], median: number) => number}
 */
const stepScale = (bars, median) => Math.max(Math.min(highest(bars, (bar) => bar.ns), 4 * median), 1);

/**
 * @typedef {object} StripOptions
 * @property {number} median
 * @property {number} scale
 * @property {(width: number) => number} gutter The width of the title.
 * @property {(bar: StepBar) => void} [open] What a click or Enter does.
 * @property {(bar: StepBar) => boolean} [isInView]
 */

/**
 * Returns what draws the strip anew.
 * @type {(canvas: HTMLCanvasElement, bars: StepBar[], options: StripOptions) => () => void}
 */
function stepStrip(canvas, bars, { median, scale, gutter, open, isInView }) {
  let cursor = -1;
  const left = () => gutter(canvas.clientWidth);
  const pitch = () => Math.min((canvas.clientWidth - left() - 4) / bars.length, 80);
  const paint = paintWith(canvas, (pen, width, height) => {
    const colours = { steady: THEME.accent, outlier: THEME.alert, "warm-up": THEME.muted };
    /** @type {(ns: number) => number} */
    const tall = (ns) => Math.max(Math.min(ns / scale, 1) * (height - 6), 1);
    const [start, step] = [left(), pitch()];
    bars.forEach((bar, index) => {
      const [x, wide] = [start + 2 + index * step, Math.max(step - (step > 8 ? 2 : step > 3 ? 1 : 0), 1)];
      pen.globalAlpha = !isInView || isInView(bar) || bar.kind === "outlier" ? 0.9 : 0.35;
      box(pen, colours[bar.kind], x, height, wide, -tall(bar.ns));
      pen.globalAlpha = 1;
      if (bar.ns > scale) box(pen, THEME.card, x, 10, wide, 2);
      pen.strokeStyle = THEME.text;
      if (index === cursor) pen.strokeRect(x - 0.5, 0.5, wide + 1, height - 1);
    });
    pen.globalAlpha = 0.35;
    box(pen, THEME.text, start, height - tall(median), Math.min(bars.length * step + 2, width), 1);
    pen.globalAlpha = 1;
    const indent = start > 100 ? 12 : 4;
    write(pen, THEME.muted, "Steps", indent, height / 2 - 7);
    write(pen, THEME.muted, `${start > 100 ? "median " : ""}${duration(median)}`, indent, height / 2 + 7);
    box(pen, THEME.line, start - 1, 0, 1, height);
  });

  /** @type {(event: MouseEvent) => number} */
  const indexAt = (event) => Math.floor((event.offsetX - left() - 2) / pitch());
  /** @type {(bar: StepBar) => string} */
  const describe = (bar) => bar.text ?? `${bar.name}: ${duration(bar.ns)}`;
  canvas.onpointermove = (event) => showTip(event, bars[indexAt(event)] && describe(bars[indexAt(event)]));
  canvas.onpointerleave = () => showTip(null);
  if (!open) return paint;

  canvas.onclick = (event) => {
    if (!bars[indexAt(event)]) return;
    cursor = indexAt(event);
    open(bars[cursor]);
  };
  canvas.onkeydown = (event) => {
    const move = new Map([["ArrowLeft", -1], ["ArrowRight", 1], ["Enter", 0]]).get(event.key);
    if (move === undefined) return;
    event.preventDefault();
    cursor = clamp(cursor + move, 0, bars.length - 1);
    open(bars[cursor]);
    canvas.focus({ preventScroll: true });
  };
  return paint;
}
