// How the page writes numbers and frames.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TIME_UNITS = ["ns", "µs", "ms", "s"];

export const countText = (count) => count.toLocaleString("en-US");
export const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percentText = (part, whole) => `${(whole > 0 ? 100 * part / whole : 0).toFixed(1)}%`;
export const addressText = (address) => `0x${address.toString(16)}`;

export function sizeText(bytes) {
  let unit = 0;
  for (; bytes >= 1024 && unit < UNITS.length - 1; unit++) bytes /= 1024;
  return `${Number(bytes.toFixed(bytes < 10 ? 2 : 1))} ${UNITS[unit]}`;
}

// With enough digits to tell apart two times that differ by `step`.
export function timeText(ns, step = ns / 1000) {
  if (ns === 0) return "0 s";
  const unit = Math.min(Math.max(Math.floor(Math.log10(ns) / 3), 0), TIME_UNITS.length - 1);
  const digits = Math.min(Math.max(Math.ceil(3 * unit - Math.log10(step)), 0), 3 * unit);
  return `${Number((ns / 1000 ** unit).toFixed(digits))} ${TIME_UNITS[unit]}`;
}

function place(file, line) {
  return file === "" ? "" : line > 0 ? `${file}:${line}` : file;
}

export function frameText({ name, file, line }) {
  return file === "" ? name : `${name} ${line > 0 ? "at" : "in"} ${place(file, line)}`;
}

export function shortFrameText(frame) {
  return frameText({ ...frame, file: frame.file.slice(frame.file.lastIndexOf("/") + 1) });
}

export const functionText = (frame) => shortFrameText({ ...frame, line: 0 });

// The backward pass runs no Python, and is known by its operation alone.
export function siteText({ frames, own, gap }) {
  const operation = gap && /^torch::autograd::(?:generated::)?([^(]*)/.exec(frames[own].name)?.[1];
  return operation ? `${operation} in the backward pass` : shortFrameText(frames[own]);
}

// Innermost first, with an arrow at the call site.
export function stackLines({ frames, own, inner, cut, gap }) {
  return [
    ...frames.flatMap((frame, index) => [
      `${index === own ? "→" : " "} ${frameText(frame)}`,
      ...(frame.source && (frame.user || index === own || index === inner) ? [`    | ${frame.source}`] : []),
    ]),
    ...(cut ? ["  (outer frames were not recorded)"] : []),
    ...(gap ? [`  (${gap})`] : []),
  ];
}
