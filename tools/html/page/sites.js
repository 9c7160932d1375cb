// The table of call sites, each of which opens to its stacks, and the search.

import { element, find, swatch } from "page/dom.js";
import { grouped, matches, sumOf } from "page/state.js";
import { Table } from "page/table.js";
import { counted, countText, sizeText, stackLines, timeText } from "page/words.js";

const MOST_STACKS = 20;

function stackText(view, row) {
  const what = row.inCache ? row.kind : counted(row.allocations, "allocation");
  const sizes = `${sizeText(view.bytes[row.cell])} alive, ${sizeText(row.atPeak)} at the peak`;
  return [what ? `${sizes}, ${what}` : sizes, ...stackLines(row.stack)].join("\n");
}

// Of what the site holds at this moment, largest first.
function holdingsText(view, rows) {
  const alive = rows.filter((row) => view.bytes[row.cell] > 0 && !row.isFree);
  const nameOf = (row) => row.kind ?? row.stack.library;
  const bytesOf = (group) => sumOf(group, (row) => view.bytes[row.cell]);
  return grouped(alive, nameOf).sort((a, b) => bytesOf(b) - bytesOf(a)).map(([row]) => nameOf(row)).join(
    ", ",
  );
}

export function sitesPanel(page) {
  const opened = new Set();

  function siteCell(text, rows) {
    const { site, frames, own } = rows[0].stack;
    const alive = (row) => page.view.bytes[row.cell];
    const heaviest = rows.reduce((best, row) => alive(row) > alive(best) ? row : best);
    const summary = element("summary", {}, swatch(heaviest.colour), text);
    if (frames[own].source) summary.append(element("code", {}, frames[own].source));
    const details = element("details", { open: opened.has(site) }, summary);
    const fill = () => {
      const sorted = rows.toSorted((a, b) => alive(b) - alive(a) || b.atPeak - a.atPeak);
      const texts = sorted.slice(0, MOST_STACKS).map((row) => stackText(page.view, row));
      if (rows.length > MOST_STACKS) texts.push(`and ${counted(rows.length - MOST_STACKS, "smaller stack")}`);
      details.append(...texts.map((stack) => element("pre", {}, stack)));
    };
    if (details.open) fill();
    details.ontoggle = () => {
      if (details.open) opened.add(site);
      else opened.delete(site);
      if (details.open && details.children.length === 1) fill();
    };
    return details;
  }

  const names = (name, of) => ({
    name,
    text: true,
    value: (rows) => [...new Set(rows.map(of))].filter(Boolean).join(", "),
  });
  const sum = (name, figure, show, title = "") => ({
    name,
    show,
    title,
    value: (rows) => sumOf(rows, figure),
  });
  const makeTable = ({ hasTensors }) =>
    new Table(find("#sites .scrolls"), [
      { name: "Call site", text: true, value: (rows) => rows[0].stack.siteText, show: siteCell },
      ...(hasTensors
        ? [{ name: "Kind or library", text: true, value: (rows) => holdingsText(page.view, rows) }]
        : [names("Library", (row) => row.stack.library), names("Route", (row) => row.route)]),
      sum("Alive", (row) => page.view.bytes[row.cell], sizeText, "At the picked moment"),
      sum("Blocks", (row) => page.view.blocks[row.cell], countText, "Alive at the picked moment"),
      sum("At peak", (row) => row.atPeak, sizeText),
      ...(hasTensors ? [sum("Never freed, besides the cache", (row) => row.leaked, sizeText)] : [
        sum("Never freed", (row) => row.leaked, sizeText),
        sum("Allocations", (row) => row.allocations, countText),
        sum(
          "Short-lived",
          (row) => row.shortLived,
          countText,
          `Freed within ${timeText(page.data.shortLivedNs)}`,
        ),
        sum("Allocated", (row) => row.allocated, sizeText, "In all"),
      ]),
    ], "Alive");
  let table;
  let tableHasTensors;

  const search = find("#search");
  search.oninput = () => page.showQuery(search.value.toLowerCase().split(/\s+/).filter(Boolean));
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });

  function draw(view) {
    const sites = view.sites
      .map((rows) => rows.filter((row) => matches(row, page.query)))
      .filter((rows) => rows.length > 0);
    const alive = sumOf(sites.flat(), (row) => view.bytes[row.cell]);
    find("#matches").textContent = page.query.length === 0
      ? ""
      : `${countText(sites.length)} of ${countText(view.sites.length)} match, with ${sizeText(alive)} alive`;
    table.show(sites);
  }

  function viewChanged(view) {
    if (view.hasTensors !== tableHasTensors) table = makeTable(view);
    tableHasTensors = view.hasTensors;
  }

  return { viewChanged, momentChanged: draw, queryChanged: draw };
}
