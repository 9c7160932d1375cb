// Splits what is alive into the bands of the timeline, whose colours the other panels share.

import { FREE_IN_CACHE, grouped } from "page/state.js";
import { counted, functionText } from "page/words.js";

const COLOURS = [
  "#7fb0f5",
  "#f7b267",
  "#7fd1ae",
  "#c9a7f0",
  "#ecd86b",
  "#78d0e3",
  "#b5d775",
  "#f2a9cf",
  "#a9b2f5",
];
const REST_COLOUR = "#9aa3b1";
const CACHE_COLOUR = "#d5dae2";
const SEGMENT_COLOUR = "#b3bfd1";
const OUTSIDE_COLOUR = "#d9b38f";

const innerText = ({ frames, inner, own, siteText }) =>
  inner === own ? siteText : functionText(frames[inner]);

const RANKED = {
  site: { keyOf: (row) => row.stack.site, nameOf: (row) => row.stack.siteText },
  function: { keyOf: (row) => innerText(row.stack), nameOf: (row) => innerText(row.stack) },
};

function kindBands(view, kinds, free) {
  const ofKind = (name, index) => ({
    name,
    colour: COLOURS[index],
    rows: view.rows.filter((row) => row.kind === name),
  });
  const outside = view.rows.filter((row) => !row.inCache);
  return [...kinds.map(ofKind), free, { name: "outside the cache", colour: OUTSIDE_COLOUR, rows: outside }];
}

// The groups that were largest at any time have a band each, and the rest share one.
function rankedBands(view, by) {
  const groups = grouped(view.rows.filter((row) => !row.isFree), RANKED[by].keyOf);
  const most = new Float64Array(groups.length + 1);
  view.sweep(groups, (_, sums, changed) => {
    for (const group of changed) most[group] = Math.max(most[group], sums[group]);
  });
  const ranked = [...groups.keys()].sort((a, b) => most[b] - most[a]).map((group) => groups[group]);
  const rest = ranked.splice(COLOURS.length);
  return [
    ...ranked.map((rows, rank) => ({ name: RANKED[by].nameOf(rows[0]), colour: COLOURS[rank], rows })),
    { name: counted(rest.length, `more ${by}`), colour: REST_COLOUR, rows: rest.flat() },
  ];
}

// From the bottom up, each with its `values` at every moment. `by` is "kind", "site" or "function". It gives each
// row its `colour`.
export function stack(view, by, kinds) {
  const free = { name: FREE_IN_CACHE, colour: CACHE_COLOUR, rows: view.rows.filter((row) => row.isFree) };
  /** @type {any[]} */
  const bands = by === "kind" ? kindBands(view, kinds, free) : [...rankedBands(view, by), free];
  for (const { rows, colour } of bands) {
    for (const row of rows) row.colour = colour;
  }
  for (const row of view.segments) row.colour = SEGMENT_COLOUR;
  for (const band of bands) band.values = new Float64Array(view.last + 1);
  view.sweep(bands.map(({ rows }) => rows), (moment, sums) => {
    for (let index = 0; index < bands.length; index++) bands[index].values[moment] = sums[index];
  });
  return bands.filter(({ values }) => values.some((bytes) => bytes > 0));
}
