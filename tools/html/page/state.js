// Reads what tools/html/page.cpp wrote, and works out what was alive at a moment.

import { counted, frameText, siteText } from "page/words.js";

const PAGE_BYTES = 2 * 1024 * 1024;
const HOST = -1;
export const FREE_IN_CACHE = "(free in the framework's cache)";

export async function load() {
  const packed = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")))
    .json();

  for (const stack of data.stacks) {
    stack.frames = stack.frames.map((frame) => data.frames[frame]);
    stack.siteText = siteText(stack);
  }
  for (const process of data.processes) process.marks = [];
  for (const mark of data.marks) data.processes[mark.process].marks.push(mark);
  for (const process of data.processes) assignLanes(process.marks);
  for (const managed of data.managed) data.processes[managed.process].managed = managed;
  data.views = data.views.map((view) => new View(data, view));
  return data;
}

// Ranges of different threads overlap without nesting, so each takes the first lane that is free.
function assignLanes(marks) {
  const ends = [];
  for (const range of marks.filter((mark) => mark.end !== undefined)) {
    const free = ends.findIndex((end) => end <= range.begin);
    range.lane = free < 0 ? ends.length : free;
    ends[range.lane] = range.end;
  }
}

function runningSums(differences) {
  let sum = 0;
  return Float64Array.from(differences, (difference) => sum += difference);
}

/** @returns {Record<string, Float64Array>} */
function readLevels(columns) {
  return Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, runningSums(column)]));
}

// The last index whose value is no more than `value`, or -1.
export function lastUpTo(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

export const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
export const sumOf = (items, figure) => items.reduce((sum, item) => sum + figure(item), 0);

export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// For a row that is no single stack.
function madeUpStack(site, name) {
  const frame = { name, file: "", line: 0, user: true };
  return { site, own: 0, inner: 0, frames: [frame], siteText: name, library: "", gap: "", cut: false };
}

// One process on one device. `bytes`, `blocks` and `tags` are by cell, at the moment `index`.
class View {
  index = -1;
  #changes;
  #ends;
  #sites;
  #free;

  constructor(data, raw) {
    this.process = data.processes[raw.process];
    this.onHost = raw.device === HOST;
    this.name = `${this.process.label}, ${this.onHost ? "pinned host memory" : `GPU ${raw.device}`}`;
    this.card = raw.card;
    this.mapDropped = raw.mapDropped;
    this.moments = readLevels(raw.moments);
    this.timeline = raw.timeline ? readLevels(raw.timeline) : this.moments;
    this.last = this.moments.time.length - 1;
    this.events = this.moments.event[this.last];
    this.refusalCount = this.moments.refusals[this.last];
    this.peakBytes = largest(this.moments.live);
    this.tensorPeakBytes = largest(this.moments.tensors);
    this.hasTensors = this.tensorPeakBytes > 0;
    // A cache keeps what it has once needed, so its tensors say more than the live bytes do.
    this.heights = this.hasTensors ? this.moments.tensors : this.moments.live;
    this.peak = this.heights.indexOf(largest(this.heights));
    this.mostHeld = largest(this.timeline.held);

    this.refusals = raw.refusals.map((refusal) => ({ ...refusal, stack: data.stacks[refusal.stack] }));
    this.fatal = this.refusals.find((refusal) => refusal.fatal);
    this.firstUnsurvived = raw.firstUnsurvived ?? Infinity;
    this.accounts = raw.accounts;
    this.pauses = raw.pauses;
    this.pauseTotals = raw.pauseTotals;
    const rows = raw.rows.map((row) => ({
      leaked: 0,
      allocations: 0,
      allocated: 0,
      shortLived: 0,
      ...row,
      inCache: row.kind !== undefined,
      stack: data.stacks[row.stack] ?? madeUpStack(-1, `(${counted(row.otherStacks, "smaller stack")})`),
    }));
    this.rowOfCell = new Map(rows.map((row) => [row.cell, row]));
    this.allocations = sumOf(rows, (row) => row.allocations);
    this.allocatedBytes = sumOf(rows, (row) => row.allocated);
    // The holders. In the place of a cache's segments stand its tensors, and one row for the rest.
    this.segments = rows.filter((row) => row.segment && this.hasTensors);
    this.rows = rows.filter((row) => !row.segment || !this.hasTensors);
    this.leakedBytes = sumOf(this.rows, (row) => row.leaked);
    if (this.segments.length > 0) {
      const nothing = { leaked: 0, allocations: 0, allocated: 0, shortLived: 0 };
      const stack = madeUpStack(-2, FREE_IN_CACHE);
      this.#free = { ...nothing, cell: raw.cellCount, inCache: true, isFree: true, stack };
      this.rows.push(this.#free);
    }

    const byAddress = (cells) =>
      cells.map(([cell, page]) => ({ cell, address: page * PAGE_BYTES })).sort((a, b) =>
        a.address - b.address
      );
    this.pages = byAddress(raw.pages);
    this.chunks = byAddress(raw.chunks);
    this.bytes = new Float64Array(raw.cellCount + 1);
    this.blocks = new Float64Array(raw.cellCount + 1);
    this.tags = new Int32Array(raw.cellCount);
    this.#changes = raw.changes;
    this.#ends = runningSums(raw.changes.counts);
  }

  get sampled() {
    return this.last + 1 < this.events;
  }

  seek(index) {
    const [from, to] = [this.index, index].map((moment) => moment < 0 ? 0 : this.#ends[moment]);
    const sign = Math.sign(to - from);
    const { cell, bytes, blocks, tag } = this.#changes;
    for (let change = Math.min(from, to); change < Math.max(from, to); change++) {
      this.bytes[cell[change]] += sign * bytes[change];
      this.blocks[cell[change]] += sign * blocks[change];
      this.tags[cell[change]] += sign * tag[change];
    }
    this.index = index;
    if (!this.#free || index < 0) return;
    const inSegments = sumOf(this.segments, (row) => this.bytes[row.cell]);
    this.bytes[this.#free.cell] = Math.max(inSegments - this.moments.tensors[index], 0);
  }

  // Calls `visit(moment, sums, changed)` for each moment, with the bytes of each group and the groups that had an
  // event. A group is a list of rows, and the row of what is free in the cache must be alone in its own.
  sweep(groups, visit) {
    const sums = new Float64Array(groups.length + 1);
    const groupOf = new Int32Array(this.bytes.length).fill(-1);
    groups.forEach((rows, group) => rows.forEach((row) => groupOf[row.cell] = group));
    const segments = groups.length;
    for (const row of this.segments) groupOf[row.cell] = segments;
    const free = this.#free ? groupOf[this.#free.cell] : -1;
    const { cell, bytes } = this.#changes;
    for (let moment = 0, change = 0; moment <= this.last; moment++) {
      const changed = [];
      for (; change < this.#ends[moment]; change++) {
        const group = groupOf[cell[change]];
        if (group < 0) continue;
        sums[group] += bytes[change];
        changed.push(group);
      }
      if (free >= 0) sums[free] = Math.max(sums[segments] - this.moments.tensors[moment], 0);
      visit(moment, sums, changed);
    }
  }

  // -1 if sampling has dropped it.
  momentOf(refusal) {
    const moment = lastUpTo(this.moments.event, refusal.event + refusal.times - 1);
    return this.moments.event[moment] >= refusal.event ? moment : -1;
  }

  // The rows by call site. It gives each row its `atPeak`.
  get sites() {
    if (this.#sites) return this.#sites;
    const shown = this.index;
    this.seek(this.peak);
    for (const row of this.rows) row.atPeak = this.bytes[row.cell];
    this.seek(shown);
    const atPeak = new Map(
      grouped(this.rows, (row) => row.stack.site).map((rows) => [rows, sumOf(rows, (row) => row.atPeak)]),
    );
    return this.#sites = [...atPeak.keys()].sort((a, b) => atPeak.get(b) - atPeak.get(a));
  }
}

// Whether each word of the query is somewhere in the row's stack, library, route or kind.
export function matches(row, query) {
  if (query.length === 0) return true;
  row.searched ??= [row.route, row.kind, row.stack.library, ...row.stack.frames.map(frameText)].join("\n")
    .toLowerCase();
  return query.every((word) => row.searched.includes(word));
}
