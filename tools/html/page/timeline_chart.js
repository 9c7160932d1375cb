// Draws the timeline with Chart.js: the bands, the series, and on top of them marks, pauses, refusals and the picked moment.

import { CANVAS_FONT, fitted, hatching, themed } from "page/dom.js";
import { largest, lastUpTo } from "page/state.js";
import { sizeText, timeText } from "page/words.js";

const LANE_HEIGHT = 15;
const MOST_RANGE_LANES = 4;

// The index at `from`, or -1, and then those of the first, lowest, highest and last value of each pixel, which
// draw the same as all of them.
function visibleIndexes(times, values, from, to, pixels) {
  const end = lastUpTo(times, to) + 1;
  let index = lastUpTo(times, from);
  const indexes = [index];
  const pixelOf = (at) => Math.floor((times[at] - from) / (to - from) * pixels);
  for (index++; index < end;) {
    const first = index;
    let [low, high] = [index, index];
    for (const pixel = pixelOf(index); index < end && pixelOf(index) === pixel; index++) {
      if (values[index] < values[low]) low = index;
      if (values[index] > values[high]) high = index;
    }
    indexes.push(...new Set([first, Math.min(low, high), Math.max(low, high), index - 1]));
  }
  return indexes;
}

function visiblePoints(times, values, from, to, pixels) {
  const [first, ...later] = visibleIndexes(times, values, from, to, pixels);
  const points = [{ x: from, y: values[first] ?? 0 }];
  for (const index of later) {
    if (values[index] !== points.at(-1).y) points.push({ x: times[index], y: values[index] });
  }
  return [...points, { x: to, y: points.at(-1).y }];
}

function binaryTicks(axis) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(axis.max / 6)), 0);
  axis.ticks = Array.from(
    { length: Math.floor(axis.max / step) + 1 },
    (_, index) => ({ value: index * step }),
  );
}

export class TimelineChart {
  view;
  from = 0;
  to = 1;
  selection; // the two times of a drag
  #chart;
  #rangeLanes = 0;
  #times = []; // at which the bands are drawn
  #layers = []; // the colour of each band, and its upper edge at those times

  constructor(canvas) {
    const timeTick = (value, _, ticks) => timeText(value, ticks[1]?.value - ticks[0].value || 1);
    this.#chart = new globalThis["Chart"](canvas, {
      type: "line",
      options: {
        animation: false,
        parsing: false,
        maintainAspectRatio: false,
        events: [],
        elements: { point: { radius: 0 } },
        plugins: { legend: { display: false }, tooltip: { enabled: false } },
        scales: {
          x: { type: "linear", ticks: { callback: timeTick, maxRotation: 0, includeBounds: false } },
          y: { min: 0, afterBuildTicks: binaryTicks, ticks: { callback: (value) => sizeText(value) } },
        },
      },
      plugins: [{
        id: "own",
        beforeDatasetsDraw: (chart) => this.#drawBands(chart),
        afterDatasetsDraw: (chart) => this.view && this.#drawOverlay(chart),
      }],
    });
  }

  get width() {
    return this.#chart.chartArea.width;
  }

  timeAt(x) {
    return this.#chart.scales.x.getValueForPixel(x);
  }

  plot(series, bands) {
    const { timeline, moments, heights, process } = this.view;
    const { options, data, canvas } = this.#chart;
    const pixels = Math.max(canvas.parentElement.clientWidth, 500);
    data.datasets = series.map(({ key, colour, dash }) => ({
      data: visiblePoints(timeline.time, timeline[key], this.from, this.to, pixels),
      stepped: "before",
      borderColor: themed(colour),
      borderWidth: { tensors: 0.5, live: 1.25 }[key] ?? 1.5,
      borderDash: dash ?? [],
    }));
    // A limit of 0 is none.
    const limit = data.datasets[series.findIndex(({ key }) => key === "limit")];
    for (const point of limit?.data ?? []) point.y ||= NaN;

    const indexes = visibleIndexes(moments.time, heights, this.from, this.to, pixels);
    this.#times = indexes.map((index) => Math.max(moments.time[index] ?? 0, this.from));
    let edge = indexes.map(() => 0);
    this.#layers = bands.map(({ colour, values }) => {
      edge = edge.map((below, at) => below + (values[indexes[at]] ?? 0));
      return { colour, edge };
    });

    const highest = largest(data.datasets.flatMap((dataset) => dataset.data.map((point) => point.y || 0)));
    options.scales.y.max = Math.max(highest, largest(edge), 1) * 1.08;
    Object.assign(options.scales.x, { min: this.from, max: this.to });
    for (const axis of [options.scales.x, options.scales.y]) {
      axis.ticks.color = themed("muted");
      axis.grid.color = axis.grid.borderColor = themed("line");
    }
    const depths = process.marks.map((mark) => mark.end === undefined ? 0 : mark.lane + 1);
    this.#rangeLanes = Math.min(largest(depths), MOST_RANGE_LANES);
    const lanes = this.#rangeLanes + (depths.includes(0) ? 1 : 0);
    options.layout.padding = { top: lanes * LANE_HEIGHT + 8, right: 6 };
    this.#chart.update();
  }

  redraw() {
    this.#chart.draw();
  }

  // From the top down, each over the one before, so that no seam shows between them.
  #drawBands({ ctx: context, chartArea: area, scales }) {
    const lefts = [...this.#times.map((time) => scales.x.getPixelForValue(time)), area.right];
    context.save();
    for (const { colour, edge } of this.#layers.toReversed()) {
      context.beginPath();
      context.moveTo(area.left, area.bottom);
      edge.forEach((bytes, at) => {
        const y = scales.y.getPixelForValue(bytes);
        context.lineTo(lefts[at], y);
        context.lineTo(lefts[at + 1], y);
      });
      context.lineTo(area.right, area.bottom);
      context.fillStyle = colour;
      context.fill();
    }
    context.restore();
  }

  #drawOverlay({ ctx: context, chartArea: area, scales }) {
    const x = (time) => scales.x.getPixelForValue(time);
    context.save();
    context.beginPath();
    context.rect(area.left - 5, 0, area.width + 10, area.bottom + 5);
    context.clip();
    context.font = CANVAS_FONT;
    context.textBaseline = "middle";
    this.#drawDropped(context, area, x);
    this.#drawMarks(context, area, x);
    this.#drawPauses(context, area, x);
    this.#drawRefusals(context, area, x);

    if (this.selection) {
      context.fillStyle = rgba(themed("live"), 0.2);
      context.fillRect(
        x(this.selection[0]),
        area.top,
        x(this.selection[1]) - x(this.selection[0]),
        area.height,
      );
    }
    const { moments, index } = this.view;
    context.fillStyle = themed("text");
    context.fillRect(x(moments.time[index]) - 0.75, area.top, 1.5, area.height);
    context.beginPath();
    context.arc(x(moments.time[index]), scales.y.getPixelForValue(moments.live[index]), 4, 0, 2 * Math.PI);
    context.fill();
    context.restore();
  }

  #drawDropped(context, area, x) {
    const { wholeFrom } = this.view.process;
    if (wholeFrom <= this.from) return;
    const width = Math.min(x(wholeFrom), area.right) - area.left;
    for (const style of [rgba(themed("card"), 0.6), hatching(context, rgba(themed("muted"), 0.4))]) {
      context.fillStyle = style;
      context.fillRect(area.left, area.top, width, area.height);
    }
    context.fillStyle = themed("muted");
    context.fillRect(x(wholeFrom) - 0.5, area.top, 1, area.height);
    const label = fitted(context, "Events were dropped: this is not the true level", width - 24);
    if (label === "") return;
    context.fillStyle = themed("notice");
    context.fillRect(area.left + 6, area.top + 6, context.measureText(label).width + 12, 20);
    context.fillStyle = themed("text");
    context.fillText(label, area.left + 12, area.top + 16);
  }

  #drawMarks(context, area, x) {
    const [band, text, muted] = ["caller", "text", "muted"].map(themed);
    let labelEnd = -Infinity;
    for (const mark of this.view.process.marks) {
      if (mark.begin > this.to || (mark.end ?? mark.begin) < this.from || mark.lane >= MOST_RANGE_LANES) {
        continue;
      }
      const left = Math.max(x(mark.begin), area.left);
      const top = (mark.lane ?? this.#rangeLanes) * LANE_HEIGHT;
      if (mark.end !== undefined) {
        const width = Math.min(x(mark.end), area.right) - left;
        context.fillStyle = band;
        context.fillRect(left, top, Math.max(width - 1, 0.5), LANE_HEIGHT - 1);
        context.fillStyle = text;
        if (width > 20) {
          context.fillText(fitted(context, mark.name, width - 6), left + 3, top + LANE_HEIGHT / 2);
        }
        continue;
      }
      context.fillStyle = muted;
      context.fillRect(left, top + LANE_HEIGHT - 2, 1, 8);
      if (left < labelEnd) continue;
      const label = fitted(context, mark.name, Math.min(160, area.right - left));
      context.fillText(label, left, top + LANE_HEIGHT / 2);
      labelEnd = left + context.measureText(label).width + 10;
    }
  }

  #drawPauses(context, area, x) {
    const colour = themed("warm");
    for (const { time, duration } of this.view.pauses) {
      if (time < this.from || time - duration > this.to) continue;
      const left = Math.max(x(time - duration), area.left);
      const width = Math.max(Math.min(x(time), area.right) - left, 2);
      context.fillStyle = rgba(colour, 0.18);
      context.fillRect(left, area.top, width, area.height);
      context.fillStyle = colour;
      context.fillRect(left, area.top, width, 3);
    }
  }

  // Those that were survived are hollow. PyTorch's errors are in the list alone, and the list has only some of the
  // refusals.
  #drawRefusals(context, area, x) {
    const { timeline: { event, time, refusals }, firstUnsurvived } = this.view;
    const [warm, alarm, card] = ["warm", "alarm", "card"].map(themed);
    const draw = (left, survived) => {
      const triangle = new Path2D(`M${left} ${area.top + 3} l-5 -9 h10 z`);
      context.fillStyle = rgba(survived ? warm : alarm, 0.5);
      context.fillRect(left - 0.5, area.top, 1, area.height);
      context.fillStyle = survived ? card : alarm;
      context.strokeStyle = survived ? warm : alarm;
      context.fill(triangle);
      context.stroke(triangle);
    };
    let drawn = -Infinity;
    for (let index = Math.max(lastUpTo(time, this.from), 0); time[index] <= this.to; index++) {
      if (refusals[index] === (refusals[index - 1] ?? 0) || x(time[index]) < drawn + 3) continue;
      drawn = x(time[index]);
      draw(drawn, event[index] < firstUnsurvived);
    }
    for (const refusal of this.view.refusals) {
      if (refusal.raised || refusal.fatal) draw(x(refusal.time), refusal.event < firstUnsurvived);
    }
  }
}

// `colour` is "#rrggbb".
const rgba = (colour, opacity) => colour + Math.round(255 * opacity).toString(16).padStart(2, "0");
