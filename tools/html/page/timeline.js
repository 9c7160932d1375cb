// The timeline's controls: picking a moment, zooming, and the figures of that moment.

import { clamp, element, find, onKeys, swatch, themed } from "page/dom.js";
import { largest, lastUpTo } from "page/state.js";
import { TimelineChart } from "page/timeline_chart.js";
import { counted, countText, sizeText, timeText } from "page/words.js";

const SERIES = [
  { key: "live", name: "Live", colour: "live", title: "The program's allocations, as requested" },
  { key: "tensors", name: "Tensors", colour: "muted", title: "The tensors in the framework's cache" },
  { key: "pool", name: "Pool", colour: "pool", title: "The pool's chunks on the card" },
  { key: "held", name: "Held", colour: "held", title: "All that the process holds, as nvidia-smi shows it" },
  { key: "limit", name: "Limit", colour: "alarm", dash: [6, 4], title: "The group's limit on this device" },
  { key: "spilled", name: "Spilled", colour: "spilled", title: "The part of the live bytes in host memory" },
];
// A pool that holds the whole card would flatten a small program's line.
const HIDDEN_ABOVE_PEAKS = 5;
const DRAG_PIXELS = 5;

export function timelinePanel(page) {
  const slider = find("#chart");
  const chart = new TimelineChart(find("#chart canvas"));
  let legend = [];

  const wholeRun = () => Math.max(page.view.process.duration, 1);
  const plot = () =>
    chart.plot(legend.filter(({ box }) => box.checked).map(({ series }) => series), page.bands);
  const goTo = (index) => page.showMoment(clamp(index, 0, page.view.last));

  function zoom(from, to) {
    const width = Math.min(Math.max(to - from, 100), wholeRun());
    chart.from = clamp(from, 0, wholeRun() - width);
    chart.to = chart.from + width;
    find("#unzoom").disabled = width === wholeRun();
    plot();
  }

  function zoomBy(factor) {
    const now = page.view.moments.time[page.view.index];
    const half = factor * (chart.to - chart.from) / 2;
    zoom(now - half, now + half);
  }

  // The highest moment under the pointer, so that a spike can be hit.
  function pick(time) {
    const { moments, heights } = page.view;
    const reach = 2 * (chart.to - chart.from) / chart.width;
    let best = Math.max(lastUpTo(moments.time, time - reach), 0);
    for (let index = best; moments.time[index] <= time + reach; index++) {
      if (heights[index] >= heights[best]) best = index;
    }
    // Between sampled moments nothing is known, so the next one may be the better guess.
    const nextIsNearer = moments.time[best + 1] - time < time - reach - moments.time[best];
    goTo(page.view.sampled && nextIsNearer ? best + 1 : best);
  }

  function step(direction, event) {
    const { moments, index } = page.view;
    const far = lastUpTo(moments.time, moments.time[index] + direction * (chart.to - chart.from) / 100);
    goTo(index + direction * (event.shiftKey ? 1 : Math.max(direction * (far - index), 1)));
  }

  function toNextRefusal() {
    const moments = page.view.refusals.map((refusal) => page.view.momentOf(refusal)).filter((at) => at >= 0);
    if (moments.length > 0) goTo(moments.find((moment) => moment > page.view.index) ?? moments[0]);
  }

  const toPeak = () => goTo(page.view.peak);
  const toEnd = () => goTo(page.view.last);
  const unzoom = () => zoom(0, wholeRun());
  find("#stacked-by").onchange = (event) => page.showStackedBy(event.target.value);
  find("#to-peak").onclick = toPeak;
  find("#to-refusal").onclick = toNextRefusal;
  find("#to-end").onclick = toEnd;
  find("#unzoom").onclick = unzoom;
  onKeys(slider, {
    ArrowLeft: (event) => step(-1, event),
    ArrowRight: (event) => step(1, event),
    Home: () => goTo(0),
    End: toEnd,
    p: toPeak,
    r: toNextRefusal,
    "+": () => zoomBy(0.5),
    "=": () => zoomBy(0.5),
    "-": () => zoomBy(2),
    0: unzoom,
  });

  let pressedAt;
  const pointerX = (event) => event.clientX - slider.getBoundingClientRect().left;
  slider.ondblclick = unzoom;
  slider.onpointerdown = (event) => {
    if (event.button !== 0) return;
    pressedAt = pointerX(event);
    slider.setPointerCapture(event.pointerId);
  };
  slider.onpointermove = (event) => {
    if (pressedAt === undefined) return;
    const ends = [pressedAt, pointerX(event)].sort((a, b) => a - b);
    chart.selection = ends[1] - ends[0] < DRAG_PIXELS ? undefined : ends.map((x) => chart.timeAt(x));
    chart.redraw();
  };
  slider.onpointerup = () => {
    const [selection, x] = [chart.selection, pressedAt];
    chart.selection = pressedAt = undefined;
    if (selection) zoom(selection[0], selection[1]);
    else if (x !== undefined) pick(chart.timeAt(x));
  };
  slider.onpointercancel = () => chart.selection = pressedAt = undefined;

  return {
    viewChanged(view) {
      chart.view = view;
      legend = SERIES.flatMap((series) => {
        const most = largest(view.timeline[series.key]);
        if (most === 0 && series.key !== "live") return [];
        const scale = ["pool", "held"].includes(series.key) ? view.mostHeld : most;
        const fits = scale <= HIDDEN_ABOVE_PEAKS * view.peakBytes || view.peakBytes === 0;
        const explainsRefusal = series.key === "limit" && view.refusalCount > 0;
        // The bands show the tensors, but the line is finer than they are once moments are sampled.
        const checked = series.key === "tensors" ? view.sampled : fits || explainsRefusal;
        const box = element("input", { type: "checkbox", checked, onchange: plot });
        box.style.accentColor = themed(series.colour);
        const figure = element("b", { id: `now-${series.key}` });
        return {
          series,
          box,
          figure,
          label: element("label", { title: series.title }, box, series.name, figure),
        };
      });
      find("#series").replaceChildren(...legend.map(({ label }) => label));
      const { incompleteness } = view.process;
      find("#incomplete").textContent = incompleteness && `Calls may be missing: ${incompleteness}.`;
      find("#thinned").textContent = thinnedText(view.process);
      find("#stacked-by").hidden = !view.hasTensors;
      find("#sampling").textContent = samplingText(view, page.data.marksLeftOut);
      find("#to-refusal").hidden = view.refusals.length === 0;
      slider.setAttribute("aria-valuemax", view.last);
      unzoom();
    },

    momentChanged(view) {
      const { moments, index } = view;
      const time = moments.time[index];
      for (const { series, figure } of legend) {
        const bytes = moments[series.key][index];
        figure.textContent = series.key === "limit" && bytes === 0 ? "none" : sizeText(bytes);
        figure.title = counted(bytes, "byte");
      }
      const entry = ({ name, colour, values }) =>
        element("span", {}, swatch(colour), name, element("b", {}, sizeText(values[index])));
      find("#bands").replaceChildren(...page.bands.map(entry));
      const peak = view.hasTensors ? ", the tensors' peak" : ", the peak";
      const when = timeText(time, (chart.to - chart.from) / 10000);
      find("#moment").textContent = [
        `At ${when}${index === view.peak ? peak : ""}`,
        ...(time < view.process.wholeFrom ? ["among dropped events"] : []),
        ...(moments.step[index] > 0 ? [`step ${countText(moments.step[index])}`] : []),
        `event ${countText(moments.event[index])} of ${countText(view.events)}`,
        ...(page.data.marksLeftOut > 0 ? [] : marksText(view.process.marks, time)),
      ].join(" · ");
      slider.setAttribute("aria-valuenow", index);
      slider.setAttribute("aria-valuetext", `${when}, ${sizeText(moments.live[index])} live`);
      if (time < chart.from || time > chart.to) zoomBy(1);
      else chart.redraw();
    },

    bandsChanged: plot,
    repaint: plot,
  };
}

function marksText(marks, time) {
  const range = marks.findLast((mark) => mark.begin <= time && mark.end >= time);
  const instant = marks.findLast((mark) => mark.begin <= time && mark.end === undefined);
  return [...(range ? [`in ${range.name}`] : []), ...(instant ? [`after ${instant.name}`] : [])];
}

function thinnedText({ wholeFrom }) {
  return wholeFrom === 0
    ? ""
    : `The trace reached its size cap, and its oldest events were dropped. Before ${
      timeText(wholeFrom)
    } it holds only ` +
      "what the peaks, the last refusal and later times need, so the true level in the hatched part may have been higher.";
}

function samplingText(view, marksLeftOut) {
  const sentences = [];
  if (view.sampled) {
    sentences.push(
      `Moments are sampled: ${countText(view.last + 1)} of ${counted(view.events, "event")} can be picked, ` +
        "among them the peak, the end and the highs and lows. The figures of each are exact.",
    );
  }
  if (marksLeftOut > 0 && view.process.marks.length > 0) {
    sentences.push(`The page leaves out ${counted(marksLeftOut, "mark")}.`);
  }
  return sentences.join(" ");
}
