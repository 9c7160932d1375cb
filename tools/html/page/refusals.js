// The calls that were answered "out of memory", and the errors that PyTorch raised.

import { button, element, find } from "page/dom.js";
import { largest, sumOf } from "page/state.js";
import { Table } from "page/table.js";
import { countText, shortFrameText, sizeText, stackLines, timeText } from "page/words.js";

function largestHolderText(view) {
  const alive = view.sites.map((rows) => sumOf(rows, (row) => row.isFree ? 0 : view.bytes[row.cell]));
  const most = largest(alive);
  return most > 0
    ? ` The largest holder is ${view.sites[alive.indexOf(most)][0].stack.siteText}, with ${sizeText(most)}.`
    : "";
}

// The user's line and the model's, where there is more to say than the site's name.
function askerLines({ frames, own, inner }) {
  const line = (word, frame) =>
    element("p", {}, `${word} ${shortFrameText(frame)}`, element("code", {}, frame.source ?? ""));
  return [
    ...(frames[own].source ? [line("From", frames[own])] : []),
    ...(inner !== own ? [line("In", frames[inner])] : []),
  ];
}

function stackCell(text, { stack }) {
  return element(
    "details",
    {},
    element("summary", {}, text),
    element("pre", {}, stackLines(stack).join("\n")),
  );
}

export function refusalsPanel(page) {
  const refuser = ({ byLimit }) =>
    byLimit === undefined ? "PyTorch" : byLimit ? "the limit" : page.view.onHost ? "the host" : "the card";
  const survived = (refusal) => refusal.event < page.view.firstUnsurvived;
  const outcome = (refusal) =>
    survived(refusal) ? "survived" : refusal.fatal ? "ended the job" : "not survived";
  const goTo = (refusal) => {
    page.showMoment(page.view.momentOf(refusal));
    find("#chart").focus();
  };
  const table = new Table(find("#refusals .scrolls"), [
    {
      name: "Call site",
      text: true,
      value: (refusal) => refusal.stack.siteText,
      show: stackCell,
    },
    { name: "Route", text: true, value: (refusal) => refusal.raised ? "OutOfMemoryError" : refusal.route },
    { name: "Refused by", text: true, value: refuser },
    { name: "Outcome", text: true, value: outcome },
    { name: "Asked for", value: (refusal) => refusal.bytes, show: sizeText },
    { name: "Times", value: (refusal) => refusal.times, show: countText },
    {
      name: "At",
      value: (refusal) => refusal.time,
      show: (time, refusal) =>
        page.view.momentOf(refusal) < 0 ? timeText(time) : button(timeText(time), () => goTo(refusal)),
    },
  ]);

  return {
    viewChanged(view) {
      const listed = sumOf(view.refusals, (refusal) => refusal.raised ? 0 : refusal.times);
      find("#refusals").hidden = view.refusals.length === 0;
      find("#refusals .bar p").textContent = listed < view.refusalCount
        ? `The first ones and the last, of ${countText(view.refusalCount)}`
        : "";
      table.show(view.refusals);
    },

    momentChanged(view) {
      const event = view.moments.event[view.index];
      const refusal = view.refusals.find((one) => one.event <= event && event < one.event + one.times);
      find("#refused").replaceChildren();
      if (!refusal) return;
      const { frames, own, library, siteText } = refusal.stack;
      const alive = view.hasTensors ? "in tensors" : "alive";
      find("#refused").classList.toggle("survived", survived(refusal));
      find("#refused").append(
        element(
          "p",
          {},
          element("b", {}, survived(refusal) ? "Survived: " : "Out of memory: "),
          `${refuser(refusal)} refused ${sizeText(refusal.bytes)} to ${
            frames[own].user || view.hasTensors ? siteText : library
          }, `,
          `with ${sizeText(view.heights[view.index])} ${alive}.`,
          refusal.raised ? " PyTorch raised OutOfMemoryError." : "",
          refusal.fatal ? " The process got no more memory." : "",
          largestHolderText(view),
        ),
        ...askerLines(refusal.stack),
      );
    },
  };
}
