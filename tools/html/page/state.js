// Reads what tools/html/page.cpp wrote, and works out what was alive at a moment.

import { counted, frameText, shortFrameText } from "page/words.js";

const PAGE_BYTES = 2 * 1024 * 1024;
const HOST = -1;
const COLOURS = [
  "#7fb0f5",
  "#f7b267",
  "#7fd1ae",
  "#c9a7f0",
  "#ecd86b",
  "#78d0e3",
  "#b5d775",
  "#d9b38f",
  "#a9b2f5",
];

export async function load() {
  const packed = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")))
    .json();

  for (const stack of data.stacks) {
    stack.frames = stack.frames.map((frame) => data.frames[frame]);
    stack.siteText = shortFrameText(stack.frames[stack.own]);
  }
  for (const process of data.processes) process.marks = [];
  for (const mark of data.marks) data.processes[mark.process].marks.push(mark);
  for (const managed of data.managed) data.processes[managed.process].managed = managed;
  data.views = data.views.map((view) => new View(data, view));
  return data;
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

// Stands for the stacks that the page has no room for.
function otherStacks(count) {
  const frame = { name: `(${counted(count, "smaller stack")})`, file: "", line: 0, user: true };
  return { site: -1, own: 0, frames: [frame], siteText: frame.name, library: "", gap: "", cut: false };
}

// One process on one device. `bytes`, `blocks` and `tags` are by cell, at the moment `index`.
class View {
  index = -1;
  #changes;
  #ends;
  #sites;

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
    this.peak = this.moments.live.indexOf(this.peakBytes);
    this.mostHeld = largest(this.timeline.held);

    this.refusals = raw.refusals.map((refusal) => ({ ...refusal, stack: data.stacks[refusal.stack] }));
    this.pauses = raw.pauses;
    this.pauseTotals = raw.pauseTotals;
    this.rows = raw.rows.map((row) => ({
      ...row,
      stack: data.stacks[row.stack] ?? otherStacks(row.otherStacks),
    }));
    this.rowOfCell = new Map(this.rows.map((row) => [row.cell, row]));
    this.leakedBytes = sumOf(this.rows, (row) => row.leaked);
    this.allocations = sumOf(this.rows, (row) => row.allocations);

    const byAddress = (cells) =>
      cells.map(([cell, page]) => ({ cell, address: page * PAGE_BYTES })).sort((a, b) =>
        a.address - b.address
      );
    this.pages = byAddress(raw.pages);
    this.chunks = byAddress(raw.chunks);
    this.bytes = new Float64Array(raw.cellCount);
    this.blocks = new Float64Array(raw.cellCount);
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
  }

  // -1 if sampling has dropped it.
  momentOf(refusal) {
    const moment = lastUpTo(this.moments.event, refusal.event + refusal.times - 1);
    return this.moments.event[moment] >= refusal.event ? moment : -1;
  }

  // The rows by call site, largest at the peak first. It gives each row its `atPeak` and `colour`.
  get sites() {
    if (this.#sites) return this.#sites;
    const shown = this.index;
    this.seek(this.peak);
    const sites = new Map();
    for (const row of this.rows) {
      row.atPeak = this.bytes[row.cell];
      if (!sites.has(row.stack.site)) sites.set(row.stack.site, { rows: [], atPeak: 0 });
      sites.get(row.stack.site).rows.push(row);
      sites.get(row.stack.site).atPeak += row.atPeak;
    }
    this.seek(shown);
    this.#sites = [...sites.values()].sort((a, b) => b.atPeak - a.atPeak).map((site) => site.rows);
    this.#sites.forEach((rows, rank) => rows.forEach((row) => row.colour = COLOURS[rank % COLOURS.length]));
    return this.#sites;
  }
}

// Whether each word of the query is somewhere in the row's stack, library or route.
export function matches(row, query) {
  if (query.length === 0) return true;
  row.searched ??= [row.route, row.stack.library, ...row.stack.frames.map(frameText)].join("\n")
    .toLowerCase();
  return query.every((word) => row.searched.includes(word));
}
