// Builds the page's elements. Strings always become text nodes, never markup.

/** @returns {any} */
export const find = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

export function swatch(background) {
  const made = element("span", { className: "swatch" });
  made.style.background = background;
  return made;
}

export function tile(name, value, detail, bad = false) {
  const figure = element("dd", {}, value, element("small", {}, detail));
  return element("div", { className: bad ? "bad" : "" }, element("dt", {}, name), figure);
}

// The colour of a variable of style.css.
export const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

export const CANVAS_FONT = "11px system-ui, sans-serif";

// Clears the canvas, and returns a context that counts in CSS pixels.
export function startDrawing(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  context.textBaseline = "middle";
  return context;
}

export function hatching(context, colour) {
  const tile = element("canvas", { width: 5, height: 5 });
  const pen = tile.getContext("2d");
  pen.strokeStyle = colour;
  pen.stroke(new Path2D("M-1 6 L6 -1 M-1 1 L1 -1 M4 6 L6 4"));
  return context.createPattern(tile, "repeat");
}

// The text, cut to fit; empty if nothing that could be read does.
export function fitted(context, text, width) {
  const whole = context.measureText(text).width;
  if (whole <= width) return text;
  const length = Math.floor(text.length * width / whole) - 2;
  return length >= 3 ? `${text.slice(0, length)}…` : "";
}

// `actions` has a function for each key that is taken.
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (event.ctrlKey || event.metaKey || event.altKey || !action) return;
    event.preventDefault();
    action(event);
  });
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
