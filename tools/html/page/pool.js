// The map of the pool: its chunks in the order of their addresses, wrapped into lines. Of a split chunk, only
// the pieces are there.

import { clamp, element, find, fitted, hatching, onKeys, startDrawing, swatch, themed } from "page/dom.js";
import { largest, lastUpTo, matches, sumOf } from "page/state.js";
import { addressText, counted, sizeText } from "page/words.js";

const LINES = 8;
const LINE_HEIGHT = 20;
// Of the chunks in use. A pool that holds the whole card would otherwise be drawn as idle and little else.
const LONGEST_IDLE = 1 / 7;

// Stretches of the kinds "block", "hole" (free, in a chunk that has blocks) and "idle", which cover all chunks.
function stretchesOf(view) {
  const alive = ({ cell }) => view.blocks[cell] > 0;
  const pages = view.pages.filter(alive);
  const stretches = [];
  const add = (kind, address, end, page = undefined) => {
    const last = stretches.at(-1);
    const joins = last?.kind === kind && last.page === page && last.address + last.bytes === address;
    if (joins) last.bytes += end - address;
    else if (end > address) stretches.push({ kind, address, bytes: end - address, page });
  };

  let next = 0;
  for (const chunk of view.chunks.filter(alive)) {
    const end = chunk.address + view.bytes[chunk.cell];
    let at = chunk.address;
    for (; pages[next]?.address < end; next++) {
      const page = pages[next];
      const pageEnd = page.address + view.bytes[page.cell];
      if (pageEnd <= at) continue;
      add("hole", at, page.address);
      add("block", Math.max(at, page.address), Math.min(pageEnd, end), page);
      at = Math.min(pageEnd, end);
      if (pageEnd > end) break;
    }
    add(at === chunk.address ? "idle" : "hole", at, end);
  }
  return stretches;
}

// In one piece, so the largest block that fits without remapping.
function largestFreeRange(stretches) {
  let [run, end] = [0, 0];
  return largest(stretches.map(({ kind, address, bytes }) => {
    run = kind === "block" ? 0 : bytes + (address === end ? run : 0);
    end = address + bytes;
    return run;
  }));
}

export function poolPanel(page) {
  const canvas = find("#pool canvas");
  const readout = find("#pool .readout");
  let stretches = [];
  let starts = []; // of each stretch, in lines; then the end
  let chosen = -1;

  const rowOf = ({ page: { cell } }) =>
    page.view.blocks[cell] === 1 ? page.view.rowOfCell.get(page.view.tags[cell]) : undefined;

  function describe(stretch) {
    const where = `${sizeText(stretch.bytes)} at ${addressText(stretch.address)}`;
    if (stretch.kind === "idle") return `${where}: idle chunks, which can be moved or given back`;
    if (stretch.kind === "hole") return `${where}: a hole, which serves only blocks that fit it`;
    if (rowOf(stretch)?.segment) {
      return `${where}: a segment of the cache, first needed by ${rowOf(stretch).stack.siteText}`;
    }
    return `${where}: ${
      rowOf(stretch)?.stack.siteText ?? counted(page.view.blocks[stretch.page.cell], "block")
    }`;
  }

  function paint() {
    const context = startDrawing(canvas, LINES * LINE_HEIGHT);
    const width = canvas.clientWidth;
    const [idle, shared, muted, text] = ["idle", "held", "muted", "text"].map(themed);
    const hole = hatching(context, themed("hole"));
    stretches.forEach((stretch, index) => {
      const row = stretch.page && rowOf(stretch);
      const found = page.query.length === 0 || !stretch.page || (row && matches(row, page.query));
      let label = stretch.kind === "idle" ? `${sizeText(stretch.bytes)} idle` : "";
      for (let at = starts[index]; at < starts[index + 1] - 1e-9; at = Math.floor(at) + 1) {
        const length = (Math.min(starts[index + 1], Math.floor(at) + 1) - at) * width;
        const [left, top] = [at % 1 * width, Math.floor(at) * LINE_HEIGHT];
        context.globalAlpha = found ? 1 : 0.25;
        context.fillStyle = { idle, hole }[stretch.kind] ?? row?.colour ?? shared;
        context.fillRect(left, top, length > 4 ? length - 1 : length, LINE_HEIGHT - 2);
        context.globalAlpha = 1;
        context.strokeStyle = text;
        if (index === chosen) {
          context.strokeRect(left + 0.5, top + 0.5, Math.max(length - 2, 1), LINE_HEIGHT - 3);
        }
        if (label !== "" && fitted(context, label, length - 10) === label) {
          context.fillStyle = muted;
          context.fillText(label, left + 5, top + LINE_HEIGHT / 2);
          label = "";
        }
      }
    });
  }

  function choose(index) {
    chosen = clamp(index, 0, stretches.length - 1);
    readout.textContent = describe(stretches[chosen]);
    paint();
  }

  const chooseAt = (place) => choose(lastUpTo(starts, place));
  const middle = () => chosen < 0 ? 0 : (starts[chosen] + starts[chosen + 1]) / 2;
  canvas.onpointermove = (event) =>
    chooseAt(Math.floor(event.offsetY / LINE_HEIGHT) + event.offsetX / canvas.clientWidth);
  onKeys(canvas, {
    ArrowLeft: () => choose(chosen - 1),
    ArrowRight: () => choose(chosen + 1),
    ArrowUp: () => choose(Math.min(lastUpTo(starts, middle() - 1), chosen - 1)),
    ArrowDown: () => choose(Math.max(lastUpTo(starts, middle() + 1), chosen + 1)),
  });

  function draw(view) {
    stretches = stretchesOf(view);
    chosen = -1;
    const [inBlocks, inHoles, inIdle] = ["block", "hole", "idle"].map((kind) =>
      sumOf(stretches, (stretch) => stretch.kind === kind ? stretch.bytes : 0)
    );
    const longestIdle = LONGEST_IDLE * (inBlocks + inHoles) || Infinity;
    const lengthOf = ({ kind, bytes }) => kind === "idle" ? Math.min(bytes, longestIdle) : bytes;
    const scale = LINES / sumOf(stretches, lengthOf);
    starts = [0];
    for (const stretch of stretches) starts.push(starts.at(-1) + lengthOf(stretch) * scale);

    const segment = stretches.map((one) => one.page && rowOf(one)).find((row) =>
      view.hasTensors && row?.segment
    );
    const entry = (id, colour, name, bytes) =>
      element("span", {}, colour && swatch(colour), name, element("b", { id }, sizeText(bytes)));
    find("#pool .legend").replaceChildren(
      entry(
        "in-blocks",
        segment?.colour ?? "linear-gradient(90deg, #7fb0f5 50%, #f7b267 50%)",
        "Blocks",
        inBlocks,
      ),
      entry(
        "in-holes",
        "repeating-linear-gradient(135deg, var(--hole) 0 1.5px, transparent 0 3.5px)",
        "Holes",
        inHoles,
      ),
      entry("in-idle", "var(--idle)", "Idle", inIdle),
      entry("largest-free", "", "Largest free", largestFreeRange(stretches)),
    );
    canvas.hidden = find("#pool .legend").hidden = stretches.length === 0;
    readout.textContent = view.mapDropped
      ? "The page has no room for this map. Choose fewer processes with --rank or --pid."
      : stretches.length === 0
      ? "The pool has no chunks."
      : segment
      ? "The map has the cache's segments, not the tensors in them. Long idle ranges are shortened."
      : "Blocks have the colours of the timeline; small ones that share a page are grey. Long idle ranges are shortened.";
    paint();
  }

  return {
    viewChanged: (view) => find("#pool").hidden = view.chunks.length === 0 && !view.mapDropped,
    momentChanged: draw,
    queryChanged: paint,
    repaint: paint,
  };
}
