// @ts-check
// Slices, and the rows that they are packed into. No two slices of a row overlap, so a row can be
// searched, and drawing it takes time by the pixel and not by the slice.

/** Deeper nesting, or more work at once, is not drawn. */
const MAX_ROWS_IN_LANE = 24;
/** @type {Facts} */
const NO_FACTS = {};

/**
 * A slice of which only the name and the times are known.
 * @type {(lane: Lane, label: Label, start: number, end: number, count?: number, inside?: number) => Slice}
 */
const bareSlice = (lane, label, start, end, count = 1, inside = end - start) =>
  ({ lane, label, start, end, count, inside, id: 0, facts: NO_FACTS, lead: 0, other: 0, isOpen: false });

/**
 * Undoes `encode` in `pass/drawing.rs`.
 * @type {(numbers: number[], lane: Lane, labels: Label[], facts: Facts[]) => Slice[]}
 */
function decodeSlices(numbers, lane, labels, facts) {
  const slices = [];
  for (let at = 0, start = 0, id = 0; at < numbers.length; ) {
    start += numbers[at++];
    const end = start + numbers[at++];
    const code = numbers[at++];
    const slice = bareSlice(lane, labels[Math.floor(code / 3)], start, end);
    if (code % 3 === 2) {
      slice.count = numbers[at++];
      slice.inside = numbers[at++];
    } else {
      id += numbers[at++];
      slice.id = id;
    }
    if (code % 3 === 1) {
      slice.facts = facts[numbers[at++] - 1];
      slice.lead = numbers[at++];
      slice.other = numbers[at++];
    }
    slices.push(slice);
  }
  return slices;
}

/** @type {(one: Slice, other: Slice) => number} */
const byStart = (one, other) => one.start - other.start || other.end - one.end || one.lane.rank - other.lane.rank;

/** @type {(one: Slice, other: Slice) => boolean} */
const isSameSlice = (one, other) =>
  one.lane.key === other.lane.key && one.start === other.start && (one.end === other.end || (one.isOpen && other.isOpen));

/** @type {(slices: Slice[]) => Row} */
function rowOf(slices) {
  const before = [0];
  slices.forEach(({ start, end, inside }, index) => before.push(before[index] + Math.min(inside, end - start)));
  return { slices, before };
}

/**
 * Puts each slice on the first row that has room.
 * @type {(slices: Slice[]) => Slice[][]}
 */
function packFlat(slices) {
  /** @type {Slice[][]} */
  const rows = [];
  for (const slice of slices.sort(byStart)) {
    const row = rows.find((row) => row[row.length - 1].end <= slice.start);
    if (row) row.push(slice);
    else if (rows.length < MAX_ROWS_IN_LANE) rows.push([slice]);
  }
  return rows;
}

/**
 * Puts each range below all that it touches of the earlier levels, which are those of its parents.
 * @type {(levels: Slice[][]) => Slice[][]}
 */
function packNested(levels) {
  /** @type {Slice[][]} */
  let rows = [];
  for (const level of levels) {
    /** @type {(slice: Slice) => number} */
    const depthOf = ({ start, end }) => 1 + rows.findLastIndex((row) =>
      row[search(0, row.length, (each) => row[each].end > start)]?.start < Math.max(end, start + 1));
    const added = Map.groupBy(level, depthOf);
    if (added.has(rows.length) && rows.length < MAX_ROWS_IN_LANE) rows.push([]);
    rows = rows.map((row, depth) => (added.has(depth) ? row.concat(added.get(depth) ?? []).sort(byStart) : row));
  }
  return rows;
}

/**
 * The rows of the tracks of one lane.
 * @type {(tracks: Track[], open: Slice[]) => Row[]}
 */
function packTracks(tracks, open) {
  if (tracks[0]?.height === undefined) return packFlat(tracks.flatMap((track) => track.slices).concat(open)).map(rowOf);
  const levels = tracks.toSorted((one, other) => (other.height ?? 0) - (one.height ?? 0)).map((track) => track.slices);
  return packNested([...open.map((range) => [range]), ...levels]).map(rowOf);
}

/**
 * The slices of a row that touch a time.
 * @type {(row: Row, from: number, to: number) => Slice[]}
 */
function slicesIn({ slices }, from, to) {
  const first = search(0, slices.length, (each) => slices[each].end >= from);
  return slices.slice(first, search(first, slices.length, (each) => slices[each].start > to));
}

/**
 * The time inside a row's slices up to a moment.
 * @type {(row: Row, time: number) => number}
 */
function insideUntil({ slices, before }, time) {
  const index = search(0, slices.length, (each) => slices[each].end > time);
  const slice = slices[index];
  if (!slice || slice.start >= time) return before[index];
  return before[index] + ((before[index + 1] - before[index]) * (time - slice.start)) / (slice.end - slice.start);
}

/**
 * How much of a slice lies in a time, from 0 to 1.
 * @type {(slice: Slice, from: number, to: number) => number}
 */
const shareIn = ({ start, end }, from, to) =>
  start === end ? Number(from <= start && end <= to) : clamp((Math.min(end, to) - Math.max(start, from)) / (end - start), 0, 1);
