// The flame graph of what is alive, with the outermost frames at the top. Its frames are buttons.

import { button, element, find, onKeys } from "page/dom.js";
import { buildTree } from "page/flame_tree.js";
import { counted, percentText, sizeText } from "page/words.js";

const ROW_HEIGHT = 24;
const NARROWEST = 0.002; // of the width
const MOSTLY = 0.9; // of a frame's bytes, for it to have their colour

const ancestry = (node) => node.parent ? [...ancestry(node.parent), node] : [node];

export function flamePanel(page) {
  const area = find("#frames");
  const readout = find("#flame .readout");
  const withLibraries = find("#library-frames");
  let zoomKeys = []; // from the root to the frame that has the whole width
  let rows = []; // the drawn nodes by depth, from left to right
  let focused;

  function describe(node) {
    const share = percentText(node.bytes, rows[0][0].bytes);
    const blocks = node.blocks > 0 ? ` in ${counted(node.blocks, "block")}` : "";
    readout.textContent = `${sizeText(node.bytes)} (${share})${blocks}: ${node.text}`;
    if (node.source) readout.append(element("br"), element("code", {}, node.source));
  }

  function zoomTo(node) {
    zoomKeys = ancestry(node).slice(1).map(({ key }) => key);
    draw(page.view);
    focused.button.focus();
  }

  function place(node, depth, left, width) {
    const label = element(
      "span",
      {},
      node.label,
      " ",
      element("b", {}, sizeText(node.bytes)),
    );
    const made = button(label, () => zoomTo(node));
    Object.assign(made.style, {
      top: `${depth * ROW_HEIGHT}px`,
      left: `${100 * left}%`,
      width: `${100 * width}%`,
    });
    const colour = [...node.colours].find(([_, bytes]) => bytes >= MOSTLY * node.bytes)?.[0];
    if (colour) {
      made.style.background = colour;
      made.classList.add("coloured");
    }
    made.classList.toggle("faded", !node.found);
    made.classList.toggle("narrow", width < 0.035);
    made.tabIndex = -1;
    made.onpointerenter = () => describe(node);
    made.onfocus = () => {
      focused.button.tabIndex = -1;
      made.tabIndex = 0;
      focused = node;
      describe(node);
    };
    Object.assign(node, { button: made, depth });
    (rows[depth] ??= []).push(node);
    area.append(made);
  }

  function placeChildren(node, left, scale) {
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      if (child.bytes * scale < NARROWEST) break;
      place(child, node.depth + 1, left, child.bytes * scale);
      placeChildren(child, left, scale);
      left += child.bytes * scale;
    }
  }

  function draw(view) {
    area.replaceChildren();
    rows = [];
    focused = buildTree(view, withLibraries.checked, page.query);
    place(focused, 0, 0, 1);
    for (const key of zoomKeys) {
      if (!focused.children.has(key)) break;
      const depth = focused.depth + 1;
      focused = focused.children.get(key);
      place(focused, depth, 0, 1);
    }
    placeChildren(focused, 0, 1 / focused.bytes);
    focused.button.tabIndex = 0;
    area.style.height = `${rows.length * ROW_HEIGHT}px`;
    readout.textContent = focused.bytes > 0
      ? "Callers are above, and width is bytes. Click a frame to zoom."
      : "Nothing is alive.";
  }

  const move = (node) => node?.button.focus();
  const beside = (offset) => rows[focused.depth][rows[focused.depth].indexOf(focused) + offset];
  onKeys(area, {
    ArrowUp: () => move(focused.parent),
    ArrowDown: () => move(rows[focused.depth + 1]?.find((node) => node.parent === focused)),
    ArrowLeft: () => move(beside(-1)),
    ArrowRight: () => move(beside(1)),
    Escape: () => zoomTo(rows[0][0]),
  });
  withLibraries.onchange = () => draw(page.view);

  return { viewChanged: () => zoomKeys = [], momentChanged: draw, queryChanged: draw };
}
