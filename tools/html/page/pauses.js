// The pauses in which chunks were split, to give back their holes.

import { button, find } from "page/dom.js";
import { Table } from "page/table.js";
import { counted, countText, sizeText, timeText } from "page/words.js";

const workText = ({ splits, moved, freed }) =>
  `${counted(splits, "split")} moved ${sizeText(moved)} and gave back ${sizeText(freed)}`;

export function pausesPanel(page) {
  const momentOf = ({ event }) => page.view.momentOf({ event, times: 1 });
  const goTo = (pause) => {
    page.showMoment(momentOf(pause));
    find("#chart").focus();
  };
  const table = new Table(find("#pauses .scrolls"), [
    { name: "Paused for", value: (pause) => pause.duration, show: (duration) => timeText(duration) },
    {
      name: "Splits",
      value: (pause) => pause.splits,
      show: (splits) => splits > 0 ? countText(splits) : "gave up",
    },
    { name: "Moved", value: (pause) => pause.moved, show: sizeText },
    { name: "Given back", value: (pause) => pause.freed, show: sizeText },
    {
      name: "Until",
      value: (pause) => pause.time,
      show: (time, pause) => momentOf(pause) < 0 ? timeText(time) : button(timeText(time), () => goTo(pause)),
    },
  ]);

  return {
    viewChanged({ pauses, pauseTotals: totals }) {
      find("#pauses").hidden = totals.pauses === 0;
      find("#pauses .bar p").textContent = [
        `${counted(totals.pauses, "pause")}, ${timeText(totals.duration)} in all: ${workText(totals)}.`,
        ...(pauses.length < totals.pauses ? ["Only the longest are listed and marked."] : []),
      ].join(" ");
      table.show(pauses);
    },

    momentChanged(view) {
      const pause = view.pauses.find(({ event }) => event === view.moments.event[view.index]);
      const outcome = pause?.splits > 0 ? workText(pause) : "it gave up, and nothing was moved";
      find("#paused").textContent = pause ? `After a pause of ${timeText(pause.duration)}: ${outcome}.` : "";
    },
  };
}
