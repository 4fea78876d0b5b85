// @ts-check
// The run that the page shows. A served page takes a new one whenever its trace has grown.

const IS_SERVED = EMBEDDED === null;

/** @type {DataJson} */
let DATA;
/** @type {ReportJson} */
let REPORT;
/** The timeline's extent, and that of the GPUs' work. */
let [RUN_START, RUN_END, RUN_NS, FIRST_WORK, LAST_WORK] = [0, 0, 0, 0, 0];

/**
 * A moment of the report on the timeline, where the hosts' clocks are aligned.
 * @type {(process: number, ns: number) => number}
 */
const onTimeline = (process, ns) => ns + DATA.drawing.processes[process].shift_ns;

/** @type {() => number[]} */
const allProcesses = () => [...REPORT.processes.keys()];

/** @param {DataJson} data */
function adoptRun(data) {
  DATA = data;
  REPORT = data.report;
  data.causes.forEach(([cause, label]) => CAUSE_LABELS.set(cause, label));
  RUN_START = REPORT.start_ns;
  const lastShift = highest(data.drawing.processes, (process) => process.shift_ns);
  endRunAt(RUN_START + REPORT.duration_ns + lastShift);
  const starts = REPORT.gpus.map((gpu) => onTimeline(gpu.process, gpu.start_ns));
  FIRST_WORK = starts.reduce((first, start) => Math.min(first, start), RUN_END);
  LAST_WORK = highest(REPORT.gpus, (gpu) => onTimeline(gpu.process, gpu.end_ns));
}

/** @param {number} end */
function endRunAt(end) {
  RUN_NS = Math.max(end - RUN_START, 1000);
  RUN_END = RUN_START + RUN_NS;
}
