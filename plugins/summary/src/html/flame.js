// @ts-check
// The flame graph of GPU time, by call stack or by range. The root is at the top.

const FLAME_ROW = 20;
/** Narrower nodes, as a share of the width, are not drawn until the user zooms in. */
const NARROWEST_NODE = 0.002;
const NO_STACK = "[no stack]";

/** @type {{by: "stack" | "range" | null, path: string[]}} What the user has chosen. */
const flameView = { by: null, path: [] };

/** @type {(parent: FlameNode | null, name: string, kind: FlameNode["kind"], ns: number) => FlameNode} */
function addFlameNode(parent, name, kind, ns) {
  /** @type {FlameNode} */
  const node = { name, kind, ns, parent, children: [] };
  parent?.children.push(node);
  return node;
}

/** @returns {FlameNode} */
function stackTree() {
  const root = addFlameNode(null, "all GPU time", "frame", 0);
  const stackless = addFlameNode(root, NO_STACK, "frame", 0);
  /** @type {FlameNode[]} */
  const nodes = [];
  for (const [above, name, ns] of DATA.drawing.flame) {
    const { text, kind } = typeof name === "number" ? overview.sheet.labels[name] : { text: name, kind: /** @type {const} */ ("frame") };
    const parent = above !== null ? nodes[above] : kind === "frame" ? root : stackless;
    nodes.push(addFlameNode(parent, text, kind, ns));
    if (above === null) root.ns += ns;
    if (parent === stackless) stackless.ns += ns;
  }
  return root;
}

/** @returns {FlameNode} */
function rangeTree() {
  const path = [addFlameNode(null, "GPU time in ranges", "frame", 0)];
  for (const { name, depth, gpu_ns } of REPORT.range_tree) {
    path[depth + 1] = addFlameNode(path[depth], name, "range", gpu_ns);
    if (depth === 0) path[0].ns += gpu_ns;
  }
  return path[0];
}

/**
 * The names from below the root down to a node.
 * @type {(node: FlameNode) => string[]}
 */
const pathTo = (node) => (node.parent ? [...pathTo(node.parent), node.name] : []);

/** @type {(holder: HTMLElement, root: FlameNode) => void} */
function drawFlames(holder, root) {
  const focus = flameView.path.reduce((node, name) => node.children.find((child) => child.name === name) ?? node, root);
  /** @type {HTMLElement[]} */
  const boxes = [];
  let deepest = 0;
  /** @type {(node: FlameNode, depth: number, left: number, width: number) => void} */
  const add = (node, depth, left, width) => {
    const isWork = node.kind === "kernel" || node.kind === "copy";
    const element = button("button", node.name, () => {
      if (node.kind !== "frame" && (isWork || node === focus)) return showLongest(node.kind, node.name);
      flameView.path = pathTo(node);
      drawFlames(holder, root);
      /** @type {HTMLElement} */ (holder.children[flameView.path.length]).focus({ preventScroll: true });
    });
    const background = node === root || node.name === NO_STACK ? "var(--idle)" : colourOf(node.name, node.kind).replace(/\(\S+/, "(var(--slice-light)");
    Object.assign(element.style, { top: `${depth * FLAME_ROW}px`, left: `${100 * left}%`, width: `${100 * width}%`, background });
    const text = `${node.name.slice(0, 300)}\n${duration(node.ns)}, ${percent(node.ns / root.ns)}`;
    element.ariaLabel = text;
    element.onpointermove = (event) => showTip(event, text);
    element.onpointerleave = () => showTip(null);
    boxes.push(element);
    deepest = Math.max(deepest, depth);
  };
  /** @type {(node: FlameNode, depth: number, left: number, width: number) => void} */
  const addBelow = (node, depth, left, width) => {
    add(node, depth, left, width);
    // Started ranges may overlap, and then have more than their parent.
    const whole = Math.max(node.ns, total(node.children, (child) => child.ns));
    let next = left;
    for (const child of node.children.toSorted((one, other) => other.ns - one.ns)) {
      const own = (width * child.ns) / whole;
      if (own >= NARROWEST_NODE) addBelow(child, depth + 1, next, own);
      next += own;
    }
  };
  const above = [];
  for (let node = focus.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => add(node, depth, 0, 1));
  addBelow(focus, above.length, 0, 1);
  holder.style.height = `${(deepest + 1) * FLAME_ROW}px`;
  holder.replaceChildren(...boxes);
}

/** @returns {HTMLElement | string} */
function flameGraph() {
  const trees = { stack: stackTree(), range: rangeTree() };
  if (!trees.stack.ns) return "";
  const stackless = trees.stack.children[0].ns / trees.stack.ns;
  const holder = make("div.flames");
  const hint = make("span.muted");
  /** @type {(by: "stack" | "range") => void} */
  const show = (by) => {
    choices.forEach((choice, index) => (choice.ariaPressed = String(index === Number(by === "range"))));
    hint.textContent = stackless > 0.01 ? `${percent(stackless)} of the GPU time has no stack. Trace with --stacks to keep one for each launch.`
      : "Click a frame to widen it, or a kernel to see it on the timeline.";
    drawFlames(holder, trees[by]);
  };
  /** @type {(title: string, by: "stack" | "range") => HTMLElement} */
  const choice = (title, by) => button("button", title, () => {
    Object.assign(flameView, { by, path: [] });
    show(by);
  });
  const choices = trees.range.ns ? [choice("By call stack", "stack"), choice("By range", "range")] : [];
  show(flameView.by ?? (stackless > 0.5 && trees.range.ns ? "range" : "stack"));
  return make("div.card", make("div.toolbar", ...choices, hint), make("div.padded.tall", holder));
}
