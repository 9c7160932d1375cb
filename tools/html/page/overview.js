// The choice among processes and devices, and the totals of the chosen one.

import { button, element, find, tile } from "page/dom.js";
import { largest } from "page/state.js";
import { Table } from "page/table.js";
import { counted, countText, sizeText, timeText } from "page/words.js";

export function overviewPanel(page) {
  const views = page.data.views;
  const choice = find("#view");
  for (const view of views) choice.append(element("option", {}, view.name));
  choice.onchange = () => page.showView(views[choice.selectedIndex]);
  choice.hidden = views.length === 1;
  find("#overview").hidden = views.filter((view) => !view.onHost).length < 2;
  find("#overview").open = page.data.processes.length > 1;

  const highest = largest(views.map((view) => view.peakBytes));
  const withMeter = (bytes) => {
    const meter = element("span", { className: "meter" });
    meter.style.width = `${140 * bytes / Math.max(highest, 1)}px`;
    meter.style.marginRight = `${140 - 140 * bytes / Math.max(highest, 1)}px`;
    return element("span", {}, sizeText(bytes), meter);
  };
  const choose = (view) => {
    page.showView(view);
    find("#overview [aria-current] button")?.focus();
  };
  const table = new Table(find("#overview .scrolls"), [
    {
      name: "Process and device",
      text: true,
      value: (view) => views.indexOf(view),
      show: (_, view) => button(view.name, () => choose(view)),
    },
    { name: "Peak", value: (view) => view.peakBytes, show: withMeter },
    { name: "Never freed", value: (view) => view.leakedBytes, show: sizeText },
    { name: "Allocations", value: (view) => view.allocations, show: countText },
    { name: "Refusals", value: (view) => view.refusalCount, show: countText },
  ]);
  table.isCurrent = (view) => view === page.view;

  return {
    viewChanged(view) {
      choice.selectedIndex = views.indexOf(view);
      table.show(views);
      find("#command").textContent = view.process.command;
      find("#command").title = `${view.process.label}: ${view.process.command}`;
      document.title = `hbmshim: ${view.name}`;
      find("#totals").replaceChildren(...totals(view));
      const advice = (text) => element("p", { className: "notice" }, element("b", {}, "Advice: "), text);
      find("#remarks").replaceChildren(...view.process.advice.map(advice));
    },
  };
}

function totals(view) {
  const leakingSites = view.sites.filter((rows) => rows.some((row) => row.leaked > 0)).length;
  const limit = view.moments.limit[view.last];
  const peakTime = timeText(view.moments.time[view.peak]);
  const tiles = [
    tile(
      "Peak",
      sizeText(view.peakBytes),
      view.hasTensors ? "with the whole cache" : `live, at ${peakTime}`,
    ),
    tile(
      "Never freed",
      sizeText(view.leakedBytes),
      view.process.incompleteness !== ""
        ? "when the trace ends"
        : view.hasTensors
        ? "besides the cache"
        : `from ${counted(leakingSites, "call site")}`,
    ),
    tile(
      "Allocations",
      countText(view.allocations),
      `${sizeText(view.allocatedBytes)} in all`,
    ),
    tile(
      "Refusals",
      countText(view.refusalCount),
      limit > 0 ? `limit ${sizeText(limit)}` : "no limit",
      view.refusalCount > 0 || view.fatal !== undefined,
    ),
  ];
  if (view.mostHeld > 0) {
    tiles.splice(1, 0, tile("Most held", sizeText(view.mostHeld), view.card ?? "on the card"));
  }
  if (view.hasTensors) tiles.unshift(tile("Tensors' peak", sizeText(view.tensorPeakBytes), `at ${peakTime}`));
  return tiles;
}
