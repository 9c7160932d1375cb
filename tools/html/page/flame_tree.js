// Joins the stacks of what is alive into the tree that the flame graph draws.

import { matches } from "page/state.js";
import { frameText, functionText, shortFrameText } from "page/words.js";

// The methods in which a module builds or calls its parts. Decorators and wrappers are local functions.
const OF_MODEL = /^(\w+\.)?(forward|__init__)$/;

const named = (name, coloured) => ({ key: name, label: name, text: name, coloured });

function ofFrame(frame, coloured, label = shortFrameText(frame)) {
  return { key: frame, label, text: frameText(frame), source: frame.source, coloured };
}

// From the user's line inwards: a step for each function, whichever its line, and at last the line.
function modelPath({ frames, own, inner }) {
  if (inner === own) return [];
  const last = frames[inner];
  const functions = [
    ...frames.slice(inner + 1, own).filter(({ name }) => OF_MODEL.test(name)).reverse(),
    last,
  ];
  return [
    ...functions.map((frame) => {
      const text = frameText({ ...frame, line: 0 });
      return {
        key: text,
        label: frame.name.includes(".") ? frame.name : functionText(frame),
        text,
        coloured: true,
      };
    }),
    ofFrame(last, true, last.source ? `${last.line}: ${last.source}` : `line ${last.line}`),
  ];
}

// Outermost first. Without library frames, the model's frames or the library that made the call stand for those
// within the site. With them, a library's file stands for a run of frames that have no names.
function pathOf(row, withLibraries) {
  const { frames, own, library, siteText } = row.stack;
  const path = [];
  for (let index = frames.length - 1; index >= 0; index--) {
    const [frame, coloured] = [frames[index], index <= own];
    const module = /^(.*)\+0x[0-9a-f]+$/.exec(frame.name)?.[1];
    if (index === own || (frame.user && index > own) || (withLibraries && !module)) {
      path.push(ofFrame(frame, coloured, index === own ? siteText : undefined));
    } else if (withLibraries && path.at(-1)?.key !== module) {
      path.push(named(module, coloured));
    }
  }
  if (withLibraries) return path;
  if (row.inCache) return [...path, ...modelPath(row.stack)];
  return own > 0 && library !== "program" ? [...path, named(library, true)] : path;
}

// `colours` has the bytes of each colour.
function makeNode(parent, step) {
  return { ...step, parent, children: new Map(), bytes: 0, blocks: 0, found: false, colours: new Map() };
}

export function buildTree(view, withLibraries, query) {
  const root = makeNode(undefined, named("All", false));
  for (const row of view.rows) {
    const bytes = view.bytes[row.cell];
    if (bytes <= 0) continue;
    const found = matches(row, query);
    const count = (node, colour) => {
      node.bytes += bytes;
      node.blocks += view.blocks[row.cell];
      node.found ||= found;
      node.colours.set(colour, (node.colours.get(colour) ?? 0) + bytes);
    };
    let node = root;
    count(root, undefined);
    for (const step of pathOf(row, withLibraries)) {
      if (!node.children.has(step.key)) node.children.set(step.key, makeNode(node, step));
      node = node.children.get(step.key);
      count(node, step.coloured ? row.colour : undefined);
    }
  }
  return root;
}
