// What the other scripts share: the data, units, elements, colours and canvases.
// A program's text only ever becomes a text node or is drawn, and is never parsed as markup.
"use strict";

/** The page's data, or null if that has to be fetched. */
const EMBEDDED = JSON.parse(document.getElementById("data").textContent);
/** @type {Map<string, string>} */
const CAUSE_LABELS = new Map();

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);
/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
/** @type {<T>(items: T[], of: (item: T) => number) => number} */
const total = (items, of) => items.reduce((sum, item) => sum + of(item), 0);
/** @type {<T>(items: T[], of: (item: T) => number) => number} */
const highest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);

/**
 * The moment that lies at a share of the run.
 * @type {(share: number) => number}
 */
const partWay = (share) => RUN_START + share * RUN_NS;
/** @type {(time: number) => number} */
const shareOfRun = (time) => (time - RUN_START) / RUN_NS;

/** @type {(value: number, units: [string, number][]) => string} */
function inUnits(value, units) {
  const [unit, size] = units.find(([, size]) => value >= size * 0.9995) ?? units.at(-1);
  const scaled = value / size;
  return `${scaled.toFixed(size === 1 ? 0 : (scaled < 99.95) + (scaled < 9.995))} ${unit}`;
}

/** @type {[string, number][]} */
const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
/** @type {(ns: number) => string} */
const duration = (ns) => inUnits(ns, TIME_UNITS);
/** @type {(bytes: number) => string} */
const size = (bytes) =>
  inUnits(bytes, [["TiB", 2 ** 40], ["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 1024], ["B", 1]]);
/** @type {(bytesPerSecond: ?number) => string} */
const bandwidth = (speed) =>
  speed ? inUnits(speed, [["TB/s", 1e12], ["GB/s", 1e9], ["MB/s", 1e6], ["kB/s", 1e3]]) : "–";
/** @type {(fraction: number) => string} */
const percent = (fraction) => `${(100 * (fraction || 0)).toFixed(1)}%`;
/** @type {(count: number) => string} */
const integer = (count) => count.toLocaleString("en-US");

/**
 * A moment of the run, with enough digits to tell it from one a step away.
 * @type {(ns: number, step: number) => string}
 */
function moment(ns, step) {
  const [unit, unitSize] = TIME_UNITS.find(([, size]) => Math.max(ns, step) >= size) ?? ["ns", 1];
  const decimals = clamp(Math.ceil(Math.log10(unitSize / step) - 1e-9), 0, Math.log10(unitSize));
  return `${(ns / unitSize).toFixed(Math.round(decimals))} ${unit}`;
}

/**
 * Round values between two, about so many, and the step between them.
 * @type {(from: number, to: number, count: number) => {values: number[], step: number}}
 */
function ticks(from, to, count) {
  const rough = Math.max((to - from) / Math.max(count, 1), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(from / step);
  const length = Math.max(Math.floor(to / step) - first + 1, 0);
  return { values: Array.from({ length }, (_, index) => (first + index) * step), step };
}

/** @type {(index: number) => string} */
function processLabel(index) {
  const { rank, pid } = REPORT.processes[index];
  return rank === null ? `process ${pid}` : `rank ${rank}`;
}

/** @type {(process: number, name: string) => string} */
const qualified = (process, name) =>
  REPORT.processes.length > 1 ? `${processLabel(process)}, ${name}` : name;

/**
 * An element of a tag with classes, such as `p.muted`.
 * @type {(kind: string, ...children: (Node|string)[]) => HTMLElement}
 */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

/** @type {(kind: string, label: string, act: () => void) => HTMLElement} */
function button(kind, label, act) {
  return Object.assign(make(kind, label), { type: "button", onclick: act });
}

/** @type {(kind: string, style: Object<string, string>, ...children: Node[]) => HTMLElement} */
function styled(kind, style, ...children) {
  const element = make(kind, ...children);
  Object.assign(element.style, style);
  return element;
}

/** @type {(event: ?MouseEvent, text?: string) => void} */
function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4)}px`;
}

/**
 * The theme's colours, by their names in the style sheet.
 * @type {Object<string, string>}
 */
const THEME = {};
/**
 * Each canvas, and what draws it anew when the theme or its size changes.
 * @type {Map<HTMLElement, () => void>}
 */
const PAINTERS = new Map();
const RESIZES = new ResizeObserver((entries) => entries.forEach(({ target }) => PAINTERS.get(target)?.()));

/** @type {(isDark: boolean) => void} */
function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light" : "Dark";
  byId("theme").ariaLabel = isDark ? "Light theme" : "Dark theme";
  const style = getComputedStyle(document.documentElement);
  const names = "card stripe line text muted accent wash copy idle alert path slice-light slice-text";
  for (const name of names.split(" ")) THEME[name] = style.getPropertyValue(`--${name}`).trim();
  THEME.font = getComputedStyle(document.body).fontFamily;
  PAINTERS.forEach((paint) => paint());
}

/** Warm colours are for what the host did, and greys for what is no one's fault. */
const CAUSE_COLOURS = {
  synchronize: "#e5484d",
  blocking_copy: "#f0802b",
  allocation: "#d6409f",
  code_loading: "#8e5fd8",
  short_kernels: "#e0b020",
  own_code: "#b5754a",
  other_calls: "#5b8fb9",
  scratch: "#7f9c3a",
  other_stream: "#3f9fb0",
  other_gpu: "#2f9e77",
  awaited_copy: "#5a7fe0",
  host_function: "#c4622d",
  signal: "#9a7fb8",
  queued: "#6b7a99",
  start_up: "#a3aab8",
  paused: "#c3c8d2",
  untraced_work: "#8b8f98",
  untraced: "#c98f9a",
};

/**
 * A name keeps its colour everywhere, and in every report.
 * @type {(name: string, kind: string) => string}
 */
function colourOf(name, kind) {
  if (kind === "idle") return CAUSE_COLOURS[[...CAUSE_LABELS].find(([, label]) => label === name)[0]];
  let hash = 2166136261;
  for (const character of name) hash = Math.imul(hash ^ character.codePointAt(0), 16777619);
  const families = { kernel: [205, 95, 0.12], copy: [165, 30, 0.1], range: [95, 85, 0.085], call: [285, 80, 0.075],
    wait: [15, 15, 0.1], barrier: [240, 40, 0.03], graph: [200, 30, 0.06], memory: [330, 25, 0.11], frame: [40, 50, 0.1] };
  const [hue, spread, chroma] = families[kind] ?? [50, 30, 0.15];
  return `oklch(${THEME["slice-light"]} ${chroma} ${hue + ((hash >>> 8) % spread)})`;
}

/**
 * Has a canvas drawn now and whenever it needs to be. Returns what draws it.
 * @type {(canvas: HTMLCanvasElement, draw: (pen: CanvasRenderingContext2D, width: number, height: number) => void) => () => void}
 */
function paintWith(canvas, draw) {
  const paint = () => {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (width === 0 || height === 0) return;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${THEME.font}`;
    pen.textBaseline = "middle";
    draw(pen, width, height);
  };
  PAINTERS.set(canvas, paint);
  RESIZES.observe(canvas);
  return paint;
}

/** @type {(pen: CanvasRenderingContext2D, colour: string, x: number, y: number, width: number, height: number) => void} */
function box(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

/**
 * Writes as much of a text as fits.
 * @type {(pen: CanvasRenderingContext2D, colour: string, text: string, x: number, y: number, room?: number) => void}
 */
function write(pen, colour, text, x, y, room = Infinity) {
  const width = room === Infinity ? 0 : pen.measureText(text).width;
  const fitting = Math.floor((text.length * room) / width) - 2;
  if (width > room && fitting < 2) return;
  pen.fillStyle = colour;
  pen.fillText(width > room ? `${text.slice(0, fitting)}…` : text, x, y);
}

/**
 * The first index from which something holds, in a list where it then goes on holding.
 * @type {(from: number, to: number, holds: (index: number) => boolean) => number}
 */
function search(from, to, holds) {
  while (from < to) {
    const middle = (from + to) >>> 1;
    if (holds(middle)) to = middle;
    else from = middle + 1;
  }
  return from;
}
