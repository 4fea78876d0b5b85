// @ts-check
// Starts the page, and for a served one follows its trace.

/** How often the server is asked for news: before the first whole analysis, and from then on. */
const POLL_MS = [100, 1000];

function showStepStrip() {
  const canvas = canvasById("step-strip");
  const { steps } = REPORT;
  canvas.hidden = !steps;
  if (!steps) return;
  const bars = stepBars(steps);
  const name = `the warm-up of ${counted(steps.warm_up, "step")}`;
  if (steps.warm_up) bars.unshift({ name, start: steps.start_ns, ns: steps.warm_up_ns, kind: "warm-up" });
  /** @type {(bar: StepBar) => boolean} */
  const isInView = ({ start, ns, process = steps.process }) =>
    onTimeline(process, start) < timeline.to && onTimeline(process, start + ns) > timeline.from;
  const scale = stepScale(bars.filter((bar) => bar.kind !== "warm-up"), steps.median_ns);
  timeline.paintSteps = stepStrip(canvas, bars, { median: steps.median_ns, scale, gutter: gutterFor, open: showStep, isInView });
}

/** @param {DataJson} data */
function showRun(data) {
  adoptRun(data);
  readOverview();
  closeUp = null;
  byId("waiting").hidden = true;
  byId("run").hidden = false;
  byId("timeline").hidden = !layout.groups.length;
  byId("show-path").hidden = !REPORT.critical_path;
  byId("gpus-only").hidden = REPORT.gpus.length < 2;
  byId("alerts").replaceChildren(stuckAlert(), slowRankAlert());
  showStepStrip();
  fillPage();
  listSections();
  forgetLostCanvases();
  timeline.rearrange();
}

/** @param {DataJson} data */
function openRun(data) {
  showRun(data);
  timeline.showWork();
  address.home = currentFragment();
  timeline.paint = paintWith(canvasById("picture"), drawTimeline);
  timeline.paintOverview = paintWith(canvasById("overview"), drawWholeRun);
  listenToPointer();
  listenToKeys();
  listenToToolbar();
  byId("lanes").onscroll = () => timeline.redraw();
  addEventListener("resize", () => timeline.rearrange());
  addEventListener("popstate", readAddress);
  readAddress();
  if (location.hash.includes("=")) byId("timeline").scrollIntoView({ block: "nearest" });
}

/**
 * Takes the analysis of a trace that has grown. A view that showed the end of the run goes on doing so.
 * @param {DataJson} data
 */
function renewRun(data) {
  const { from, to, selected, marked } = timeline;
  const isUntouched = currentFragment() === address.home;
  const [wasAtEnd, wasWhole] = [to >= RUN_END && !selected && !marked && byId("preview").hidden, to - from >= RUN_NS];
  const scrolled = byId("lanes").scrollTop;
  showRun(data);
  byId("lanes").scrollTop = scrolled;
  if (isUntouched) timeline.showWork();
  else if (wasAtEnd) timeline.setView(wasWhole ? RUN_START : RUN_END - (to - from), RUN_END);
  else timeline.setView(from, to);
  if (isUntouched) address.home = currentFragment();
  finder.set(finder.text, finder.kind);
  if (marked) marked.lane = LANES.get(marked.lane?.key ?? "");
  const lane = LANES.get(selected?.lane.key ?? "");
  if (selected) timeline.select(lane ? { ...selected, lane } : null);
}

async function followServer() {
  let isBehind;
  do {
    isBehind = false;
    try {
      /** @type {{version: number, is_growing: boolean, is_preview: boolean}} */
      const { version, is_growing, is_preview } = await askServer("state");
      server.isGrowing = is_growing;
      // The view that an address holds may lie beyond the preview.
      const isWanted = !is_preview || !location.hash;
      if (version !== server.version && isWanted) {
        const data = await askServer(`${version}/data`);
        const isFirst = server.version === 0;
        server.isPreview = is_preview;
        server.version = version;
        (isFirst ? openRun : renewRun)(data);
        byId("preview").hidden = !is_preview;
      }
      byId("live").hidden = !is_growing || is_preview;
      sayOfServer(null);
    } catch (error) {
      isBehind = true;
      sayOfServer(error);
    }
    await new Promise((done) => setTimeout(done, POLL_MS[Number(!server.isPreview)]));
  } while (server.isGrowing || server.isPreview || isBehind);
}

startTheme();
byId("waiting").hidden = !IS_SERVED;
if (IS_SERVED) followServer();
else openRun(EMBEDDED);
