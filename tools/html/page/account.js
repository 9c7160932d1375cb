// The account of the whole process at its last refusal and at its peak, side by side.

import { element, find, swatch } from "page/dom.js";
import { timeText } from "page/words.js";

// Each account leaves out its empty rows, so a name that is new goes after the one that it followed.
function namesOf(accounts) {
  const names = [];
  for (const { sizes } of accounts) {
    let place = -1;
    for (const name of sizes.keys()) {
      if (names.includes(name)) place = names.indexOf(name);
      else names.splice(++place, 0, name);
    }
  }
  return names;
}

export function accountPanel(page) {
  return {
    bandsChanged(view) {
      const accounts = view.accounts.map(({ rows, remarks }) => ({ sizes: new Map(rows), remarks }));
      const heading = ({ name, time }) =>
        element(
          "th",
          { scope: "col", className: "number" },
          `${name} `,
          element("br"),
          `at ${timeText(time)}`,
        );
      const row = (name) =>
        element(
          "tr",
          { className: name.startsWith("in all") ? "total" : "" },
          element("td", {}, swatch(page.bands.find((band) => band.name === name)?.colour ?? "none"), name),
          ...accounts.map(({ sizes }) => element("td", { className: "number" }, sizes.get(name) ?? "0 B")),
        );
      find("#account").hidden = accounts.length === 0;
      find("#account thead tr").replaceChildren(
        element("th", { scope: "col" }, "Held by"),
        ...view.accounts.map(heading),
      );
      find("#account tbody").replaceChildren(...namesOf(accounts).map(row));
      find("#account .note").textContent = [...new Set(accounts.flatMap(({ remarks }) => remarks))].join(" ");
    },
  };
}
