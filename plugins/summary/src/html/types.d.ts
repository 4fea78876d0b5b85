// The shapes that the scripts share. Those that end in `Json` are written by `pass/drawing.rs`,
// `pass/overview.rs` and `html/mod.rs`. docs/report-json.md has the whole of the report.

type Kind = "kernel" | "copy" | "barrier" | "graph" | "idle" | "range" | "mark" | "collective" | "call" | "memory";
type Role = "plain" | "launch" | "wait" | "folded";
/** The count and the total time, and the lane, the start and the duration of the longest event. */
type TallyJson = [number, number, number, number, number];

interface LaneJson {
  process: number;
  kind: Kind;
  holder: string;
  agent?: number;
  gpu?: number;
  thread?: number;
  stream?: number;
  queue?: number;
  height?: number;
  name?: string;
  slices: number[];
  unfinished?: number[];
}

interface DrawingJson {
  grain_ns: number;
  left_out: number;
  labels: [Kind, string, Role, TallyJson][];
  facts: Facts[];
  lanes: LaneJson[];
}

interface OverviewJson extends DrawingJson {
  processes: { shift_ns: number; has_hip: boolean; has_exited: boolean; longest_lead_ns: number }[];
  index: number[][];
  is_index_whole: boolean;
  /** Each node's parent, its frame or its label's index, and its time. */
  flame: [number | null, string | number, number][];
  curves: { process: number; name: string; is_gpu: boolean; points: number[][] }[];
}

interface DataJson {
  report: ReportJson;
  drawing: OverviewJson;
  causes: [string, string][];
  whole_ns: Record<string, number>;
  row_limit: number | null;
  folder: string | null;
}

interface GpuJson {
  process: number;
  name: string;
  start_ns: number;
  end_ns: number;
  busy_ns: number;
  copying_ns: number;
  idle_ns: number;
  has_untraced_work: boolean;
}

interface PlaceJson { gpu: number; thread: number; start_ns: number; end_ns: number }
interface SiteJson { function: string | null; location: string; count: number }
interface StepJson { number: number; start_ns: number; duration_ns: number; process?: number; text?: string }
interface StepsJson { count: number; median_ns: number; sample: StepJson[]; outliers: StepJson[] }
interface SpreadJson { name: string; median_ns: number; max_ns: number; slowest: number | null }
interface PathPartJson { kind: string; name: string | null }
interface CollectiveJson { name: string; communicator: string; bytes: number; latest_rank: number | null }

interface LegJson {
  process: number;
  thread: number | null;
  gpu: number | null;
  queue: number | null;
  start_ns: number;
  end_ns: number;
}

interface ReportJson {
  start_ns: number;
  duration_ns: number;
  ending: { signal: number | null; running: number; died: number } | null;
  processes: { pid: number; rank: number | null; start_ns: number; end_ns: number }[];
  gpus: GpuJson[];
  kernels: { label: string; sites: SiteJson[] }[];
  range_tree: { name: string; depth: number; gpu_ns: number }[];
  steps: (StepsJson & { process: number; first_number: number; start_ns: number; warm_up: number; warm_up_ns: number }) | null;
  ranks: { each: { name: string; processes: number[] }[]; slowest: number | null; text: string; kernels: SpreadJson[] } | null;
  critical_path: { legs: LegJson[] } | null;
  collectives: CollectiveJson[];
  late_ranks: { worst: { collective: number; place: PlaceJson } }[];
}

/** What many events have in common. `pass/timeline/facts.rs` says what each part is. */
interface Facts {
  thread?: number;
  queue?: number;
  grid?: number[];
  workgroup?: number[];
  lds_bytes?: number;
  scratch_bytes?: number;
  occupancy?: [number, number, string | null];
  graph?: [number, number];
  timing?: string;
  bytes?: number;
  error?: string;
  site?: string;
  later_site?: string;
  call?: string;
  awaited?: string;
  communicator?: string;
  ranks?: [number, number];
  peer?: number;
  further_ids?: number;
  kernels?: [number, number];
  value?: string;
}

/** A name, with the number and the time of its events. */
interface Label {
  kind: Kind;
  text: string;
  role: Role;
  tally: TallyJson;
}

/** One event, or several that are summarised. Then `label` is that of the longest. */
interface Slice {
  lane: Lane;
  label: Label;
  start: number;
  end: number;
  count: number;
  /** The sum of its events' durations. */
  inside: number;
  /** The correlation id, or 0 if that is not known. */
  id: number;
  facts: Facts;
  /** For GPU work, the time from its launch to its start. For a gap, that to its largest part's middle. */
  lead: number;
  /** A collective's number, or the id of what a barrier waited for. */
  other: number;
  /** It had not ended, and is drawn to the end of the run. */
  isOpen: boolean;
}

/** Slices that do not overlap, by their starts. `before` has the time inside all earlier ones. */
interface Row { slices: Slice[]; before: number[] }

/** A GPU or a thread. */
interface Group {
  key: string;
  process: number;
  name: string;
  agent?: number;
  gpu?: number;
  thread?: number;
  lanes: Lane[];
  isFolded: boolean;
  top: number;
}

interface Lane {
  key: string;
  group: Group;
  kind: Kind;
  /** Its name, and one for a narrow screen. */
  names: [string, string];
  /** The lanes of a group are sorted by this. */
  order: number[];
  /** Its stream's name. */
  stream: string | undefined;
  queues: Set<number>;
  rows: Row[];
  /** The rows of the excerpt that is on show, if that is of this lane's process. */
  closeRows: Row[] | null;
  /** How many rows it is drawn with. It only grows, so that nothing jumps about in a zoom. */
  depth: number;
  /** It is -1 while the lane is hidden. */
  top: number;
  /** Its place among all lanes. */
  rank: number;
}

/** The slices of one lane of a drawing. Several tracks may share a lane on the screen. */
interface Track { lane: Lane; height: number | undefined; slices: Slice[]; open: Slice[] }
interface Sheet { grain: number; labels: Label[]; tracks: Track[] }

/** The events of one name on one lane. */
interface Series { label: Label; lane: Lane; count: number; total: number; longest: Slice; slices: Slice[] }

/** As `pass/timeline/filter.rs` takes it. */
interface Filter {
  kinds?: Kind[];
  ids?: [number, number];
  collective?: [string, number];
  part?: string;
  name?: string;
}

interface Span { from: number; to: number }

/** Events that the selected one leads to. A cause is what it came from or waited for. */
interface Link { title: string; role: "cause" | "effect" | "peer"; slices: Slice[] }
interface Relations { links: Link[]; range: Slice | null }

/** A step's bar in a strip. */
interface StepBar { name: string; start: number; ns: number; kind: "steady" | "outlier" | "warm-up"; process?: number; text?: string }

interface FlameNode { name: string; kind: Kind | "frame"; ns: number; parent: FlameNode | null; children: FlameNode[] }

interface DiffSideJson { count: number; total_ns: number }

interface DiffRowJson {
  kind: string;
  name: string;
  verdict: string;
  a: DiffSideJson | null;
  b: DiffSideJson | null;
  times_ns: [number, number] | null;
  unit: string | null;
  change: number | null;
  noise: number | null;
  over_limit: boolean;
}

interface DiffRunJson {
  duration_ns: number;
  hardware: string[];
  gpus: GpuJson[];
  idle: [string, number][];
  histograms: [string, number[][]][];
  steps: StepsJson | null;
}

interface DiffJson {
  diff: { untraced: string[]; defects: string[]; notes: string[]; commands: string[]; failed: boolean; rows: DiffRowJson[] };
  answer: string | null;
  outcome: string | null;
  tally: string;
  labels: string[];
  why: { title: string; headers: string[]; lines: { lead: string; name: string | null; cells: string[]; remark: string }[] } | null;
  kinds: [string, string][];
  runs: DiffRunJson[];
  causes: [string, string][];
  row_limit: number | null;
}
