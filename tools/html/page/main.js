// Starts the page, and tells its panels what has changed.

import { accountPanel } from "page/account.js";
import { element, find } from "page/dom.js";
import { flamePanel } from "page/flame.js";
import { managedPanel } from "page/managed.js";
import { overviewPanel } from "page/overview.js";
import { pausesPanel } from "page/pauses.js";
import { poolPanel } from "page/pool.js";
import { refusalsPanel } from "page/refusals.js";
import { sitesPanel } from "page/sites.js";
import { stack } from "page/stacking.js";
import { load } from "page/state.js";
import { timelinePanel } from "page/timeline.js";
import { counted } from "page/words.js";

// Each takes the page, owns a part of index.html, and returns any of viewChanged, bandsChanged, momentChanged,
// queryChanged and repaint, which take the view.
const PANELS = [
  overviewPanel,
  timelinePanel,
  flamePanel,
  accountPanel,
  poolPanel,
  sitesPanel,
  refusalsPanel,
  pausesPanel,
  managedPanel,
];

class Page {
  view;
  query = []; // the searched words, in lower case
  stackedBy = "kind"; // in views with tensors
  bands = [];
  #panels;

  constructor(data) {
    this.data = data;
    this.#panels = PANELS.map((panel) => panel(this));
  }

  showView(view) {
    this.view = view;
    const fatal = view.fatal ? view.momentOf(view.fatal) : -1;
    if (view.index < 0) view.seek(fatal < 0 ? view.peak : fatal);
    this.bands = [];
    this.tell("viewChanged");
    this.showStackedBy(this.stackedBy);
  }

  showStackedBy(by) {
    this.stackedBy = by;
    this.bands = stack(this.view, this.view.hasTensors ? by : "site", this.data.kinds);
    this.tell("bandsChanged");
    this.tell("momentChanged");
  }

  showMoment(index) {
    this.view.seek(index);
    this.tell("momentChanged");
  }

  showQuery(query) {
    this.query = query;
    this.tell("queryChanged");
  }

  tell(what) {
    for (const panel of this.#panels) panel[what]?.(this.view);
  }
}

// The first that ran out of memory, since the other ranks often fail because of it. Else the one that came closest.
function mostInteresting(views) {
  const sooner = (a, b) => a.process.startMs - b.process.startMs + (a.fatal.time - b.fatal.time) / 1e6;
  const [ended] = views.filter((view) => view.fatal).sort(sooner);
  const order = (a, b) =>
    Math.sign(b.refusalCount) - Math.sign(a.refusalCount) || a.onHost - b.onHost || b.peakBytes - a.peakBytes;
  return ended ?? views.toSorted(order)[0];
}

function start(data) {
  find("#warnings").hidden = data.warnings.length === 0;
  find("#warnings summary").append(
    element("b", {}, counted(data.warnings.length, "warning")),
    ` ${data.warnings[0]}`,
  );
  for (const warning of data.warnings) find("#warnings ul").append(element("li", {}, warning));
  find("#hidden-caches").append(
    ...data.hiddenCaches.map((text) => element("p", { className: "notice" }, text)),
  );
  if (data.views.length === 0) return "The trace has no allocations.";
  find("main").hidden = false;
  const page = new Page(data);
  page.showView(mostInteresting(data.views));
  new ResizeObserver(() => page.tell("repaint")).observe(find("header"));
  matchMedia("(prefers-color-scheme: dark)").onchange = () => page.tell("repaint");
  return "";
}

try {
  find("#status").textContent = start(await load());
} catch (error) {
  find("#status").textContent = `The report cannot be shown: ${error}`;
  throw error;
} finally {
  document.body.dataset.loaded = "";
}
