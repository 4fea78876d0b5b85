// @ts-check
// What an event leads to: its launch, its work, what it waited for, and its part on the other ranks.

/** @type {Kind[]} */
const WORK_KINDS = ["kernel", "copy", "barrier"];
/** A worker thread of HIP's may launch a call's work up to about this long after the call. */
const LATEST_LAUNCH_NS = 1e9;
/** A GPU's clock may put the end of some work this long after the end of the wait for it. */
const CLOCK_SLACK_NS = 5000;
/** The kernels of this many ranks of a collective are looked for. */
const MAX_PEERS = 64;

/** @type {(slice: Slice) => number} */
const processOf = (slice) => slice.lane.group.process;
/** @type {(label: Label) => boolean} */
const isOfRccl = ({ kind, text }) => kind === "kernel" && /^(void )?(nccl|rccl|msccl)/.test(text);
/** @type {(one: Slice, other: Slice) => number} */
const byEnd = (one, other) => one.end - other.end;

/** @type {(title: string, role: Link["role"], slices: (Slice | null | undefined)[]) => Link[]} */
function linkTo(title, role, slices) {
  const found = slices.filter((slice) => !!slice);
  return found.length ? [{ title, role, slices: found }] : [];
}

/** @type {(slice: Slice) => Promise<Relations>} */
async function relationsOf(slice) {
  const { kind } = slice.label;
  if (slice.count > 1) return { links: [], range: null };
  const isOnGpu = slice.lane.group.thread === undefined;
  const time = kind === "idle" ? slice.start + slice.lead : slice.start - slice.lead;
  const thread = isOnGpu ? slice.facts.thread : slice.lane.group.thread;
  const all = thread === undefined ? [] : await sift([processOf(slice)], time, time, { kinds: ["call", "range"] });
  const around = all.filter((other) => other.lane.group.thread === thread && !isSameSlice(other, slice));
  const range = around.findLast((other) => other.label.kind === "range" && (kind !== "range" || other.end >= slice.end)) ?? null;
  const outermostCall = around.find((other) => other.label.kind === "call");

  /** @type {Link[]} */
  const links = [];
  if (kind === "idle") {
    links.push(...linkTo("During", "cause", [outermostCall]), ...linkTo("Ended by", "effect", [await workAfter(slice)]));
  } else if (isOnGpu) {
    const awaited = linkTo("Waited for", "cause", [await awaitedBy(slice)]);
    links.push(...awaited, ...linkTo("Launched by", "cause", [await launchOf(slice, around)]));
    if (isOfRccl(slice.label)) links.push(...await linksOfRcclKernel(slice));
  } else if (kind === "collective") {
    const kernels = await kernelsOfCollective(slice);
    links.push(...linkTo("Ran as", "effect", kernels), ...await peersOf(slice, kernels));
  } else if (kind === "call") {
    const work = slice.label.role === "plain" ? [] : await workOf(slice, slice.id);
    const awaited = slice.label.role === "wait" ? await lastWorkIn(slice) : [];
    links.push(...linkTo("Waited for", "cause", awaited), ...linkTo("Launched", "effect", work));
  } else if (kind === "memory") {
    links.push(...linkTo("Made by", "cause", [outermostCall]));
  }
  return { links, range };
}

/**
 * The call that launched some work, or else the summarised slice that has that call.
 * @type {(work: Slice, around: Slice[]) => Promise<Slice | undefined>}
 */
async function launchOf(work, around) {
  if (!work.id) return undefined;
  const time = work.start - work.lead;
  const own = around.find((call) => call.id === work.id && call.label.kind === "call")
    ?? await seek([processOf(work)], time, time - LATEST_LAUNCH_NS, { kinds: ["call"], ids: [work.id, work.id] }, () => true);
  if (own || asksServer()) return own ?? undefined;
  const lanes = GROUPS.get(`${processOf(work)}.t${work.facts.thread}`)?.lanes.filter((lane) => lane.kind === "call") ?? [];
  return lanes.flatMap((lane) => lane.rows).flatMap((row) => slicesIn(row, time, time)).find((slice) => slice.count > 1);
}

/**
 * The work that bears the ids from a call's own to `lastId`.
 * @type {(call: Slice, lastId: number) => Promise<Slice[]>}
 */
async function workOf(call, lastId) {
  if (!call.id) return [];
  const process = processOf(call);
  /** @type {Filter} */
  const filter = { kinds: WORK_KINDS, ids: [call.id, lastId] };
  const lead = DATA.drawing.processes[process].longest_lead_ns;
  const work = await sift([process], call.start, call.end + lead + CLOCK_SLACK_NS, filter);
  if (work.length || call.label.kind !== "collective") return work;
  // The kernel of a group's collectives is launched only when the group ends.
  const first = await seek([process], call.end, call.end + lead + LATEST_LAUNCH_NS, filter, () => true);
  return first ? sift([process], first.start, first.end + lead, filter) : [];
}

/**
 * What ended a wait: the last work to end within it. A wait that never ended has all that never did.
 * @type {(wait: Slice) => Promise<Slice[]>}
 */
async function lastWorkIn(wait) {
  if (wait.isOpen) return overview.open.filter((work) => processOf(work) === processOf(wait) && WORK_KINDS.includes(work.label.kind));
  const latest = wait.end + CLOCK_SLACK_NS;
  /** @type {(work: Slice) => boolean} */
  const isAwaited = (work) => work.end <= latest && work.start - work.lead <= wait.end && (work.start - work.lead <= wait.start || work.id === wait.id);
  const last = await seek([processOf(wait)], latest, wait.start, { kinds: ["kernel", "copy"] }, isAwaited, byEnd);
  if (!last || asksServer()) return last ? [last] : [];
  // Work inside a summarised slice may have ended later.
  const lanes = [...LANES.values()].filter(({ group, kind }) => group.process === processOf(wait) && ["kernel", "copy"].includes(kind));
  const later = lanes.flatMap((lane) => lane.rows).flatMap((row) => slicesIn(row, last.end, wait.end)).filter((slice) => slice.count > 1);
  return [later.sort(byEnd).at(-1) ?? last];
}

/**
 * What a barrier waited for. If that is an event's record, it is the work before that on its stream.
 * @type {(barrier: Slice) => Promise<Slice | null>}
 */
async function awaitedBy(barrier) {
  if (barrier.label.kind !== "barrier" || !barrier.other) return null;
  const processes = [processOf(barrier)];
  const limit = barrier.start - barrier.lead - DATA.drawing.processes[processOf(barrier)].longest_lead_ns - CLOCK_SLACK_NS;
  /** @type {Filter} */
  const filter = { kinds: WORK_KINDS, ids: [barrier.other, barrier.other] };
  const latest = barrier.end + CLOCK_SLACK_NS;
  const awaited = await seek(processes, latest, limit, filter, (work) => !isSameSlice(work, barrier) && work.end <= latest, byEnd);
  if (awaited?.label.kind !== "barrier") return awaited;
  /** @type {(work: Slice) => boolean} */
  const isBefore = (work) => work.lane.group === awaited.lane.group && work.lane.stream === awaited.lane.stream && work.start < awaited.start;
  return await seek(processes, awaited.end, limit, { kinds: ["kernel", "copy"] }, isBefore, byEnd) ?? awaited;
}

/** @type {(gap: Slice) => Promise<Slice | undefined>} */
async function workAfter(gap) {
  const work = await sift([processOf(gap)], gap.end, gap.end, { kinds: ["kernel", "copy"] });
  return work.find((each) => each.lane.group === gap.lane.group && each.start === gap.end);
}

/** @type {(collective: Slice) => Promise<Slice[]>} */
async function kernelsOfCollective(collective) {
  const work = await workOf(collective, collective.id + (collective.facts.further_ids ?? 0));
  const kernels = work.filter((each) => isOfRccl(each.label));
  const [first, count] = collective.facts.kernels ?? [0, 0];
  return kernels[0]?.facts.graph ? kernels.slice(first, first + count) : kernels;
}

/** @type {(kernel: Slice) => Promise<Link[]>} */
async function linksOfRcclKernel(kernel) {
  const time = kernel.start - kernel.lead;
  /** @type {Filter} */
  const filter = { kinds: ["collective"], ids: [kernel.id, kernel.id] };
  const last = kernel.id ? await seek([processOf(kernel)], time + CLOCK_SLACK_NS, time - LATEST_LAUNCH_NS, filter, () => true) : null;
  if (!last) return [];
  // All the collectives of a graph's launch have its id and its time.
  for (const collective of kernel.facts.graph ? await sift([processOf(kernel)], last.start, last.end, filter) : [last]) {
    const kernels = await kernelsOfCollective(collective);
    if (kernels.some((own) => isSameSlice(own, kernel))) {
      return [...linkTo("Part of", "cause", [collective]), ...await peersOf(collective, kernels)];
    }
  }
  return [];
}

/**
 * The first kernel of each rank of a collective, with this rank's own, in the order of their arrival.
 * @type {(collective: Slice, kernels: Slice[]) => Promise<Link[]>}
 */
async function peersOf(collective, kernels) {
  const { communicator, ranks, peer } = collective.facts;
  if (!communicator || !kernels.length) return [];
  // Every rank's kernel is near this one, and its call at most a lead before that.
  const longest = highest(overview.sheet.labels.filter(isOfRccl), (label) => label.tally[4]) + 1e6;
  const lead = highest(DATA.drawing.processes, (process) => process.longest_lead_ns);
  const [from, to] = [Math.min(collective.start, kernels[0].start - longest - lead), kernels[0].end + longest];
  const parts = await sift(allProcesses(), from, to, { kinds: ["collective"], collective: [communicator, collective.other] });
  // Sends and receives are numbered for each pair of ranks.
  /** @type {(part: Slice) => boolean} */
  const isOfTwo = (part) => /^(send|rec)/.test(part.label.text);
  /** @type {(part: Slice) => boolean} */
  const isOtherEnd = ({ label, facts }) => label.text !== collective.label.text && facts.peer === ranks?.[0] && facts.ranks?.[0] === peer;
  const others = parts.filter((part) => !isSameSlice(part, collective) && isOfTwo(part) === isOfTwo(collective) && (!isOfTwo(part) || isOtherEnd(part)));
  const arrivals = [kernels[0]];
  // The last to call are the likeliest to have kept the rest waiting.
  for (const part of others.slice(-MAX_PEERS)) arrivals.push(...(await kernelsOfCollective(part)).slice(0, 1));
  return arrivals.length > 1 ? linkTo("Arrivals", "peer", arrivals.sort(byStart)) : [];
}
