// Curves over one x axis.

import { html, svg } from "./dom.js";
import { shortText } from "./tensors.js";

const WIDTH = 480;
const HEIGHT = 230;
const LEFT = 46;
const BOTTOM = 22;
const EDGE = 10;

/** Each curve is {label, kind, ys}; `dots` are [x, y] pairs. */
export function plot(xs, curves, dots) {
  const [low, high] = extent(curves.map((curve) => curve.ys));
  const toX = (x) => LEFT + ((x - xs[0]) / (xs.at(-1) - xs[0])) * (WIDTH - LEFT - EDGE);
  const toY = (y) => EDGE + ((high - y) / (high - low)) * (HEIGHT - BOTTOM - EDGE);
  const isShown = (y) => y >= low && y <= high;

  const rule = (at, d) => svg("path", { class: at === 0 ? "axis" : "grid", d });
  const label = (at, x, y, anchor) => svg("text", { x, y, "text-anchor": anchor }, shortText(at));
  const xTicks = ticks(xs[0], xs.at(-1)).map((x) => [
    rule(x, `M${toX(x)} ${EDGE}V${HEIGHT - BOTTOM}`),
    label(x, toX(x), HEIGHT - 6, "middle"),
  ]);
  const yTicks = ticks(low, high).map((y) => [
    rule(y, `M${LEFT} ${toY(y)}H${WIDTH - EDGE}`),
    label(y, LEFT - 6, toY(y) + 4, "end"),
  ]);
  const lines = curves.toReversed().map(({ kind, ys }) => {
    const steps = ys.map((y, i) => {
      if (!isShown(y)) return "";
      const continues = isShown(ys[i - 1]) && Math.abs(y - ys[i - 1]) < (high - low) / 2;
      return `${continues ? "L" : "M"}${toX(xs[i]).toFixed(1)} ${toY(y).toFixed(1)}`;
    });
    return svg("path", { class: `curve ${kind}`, d: steps.join("") });
  });
  const marks = dots
    .filter(([x, y]) => x >= xs[0] && x <= xs.at(-1) && isShown(y))
    .map(([x, y]) => svg("circle", { cx: toX(x), cy: toY(y), r: 4 }));

  const names = curves.map((curve) => curve.label).join(" and ");
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": names };
  const legend = curves.map((curve) => html("span", { class: curve.kind }, curve.label));
  return html(
    "figure",
    { class: "plot" },
    svg("svg", frame, xTicks, yTicks, lines, marks),
    html("figcaption", {}, legend),
  );
}

/** A range that holds zero and the curves, except for the spikes beside a pole. */
function extent(curves) {
  const bounds = curves.flatMap((ys) => {
    const sorted = ys.filter(Number.isFinite).sort((a, b) => a - b);
    const tail = Math.floor(sorted.length / 10);
    const [low, high] = [sorted[tail], sorted.at(-1 - tail)];
    const reach = Math.max(high - low, 1);
    const kept = sorted.filter((y) => y >= low - reach && y <= high + reach);
    return kept.length ? [kept[0], kept.at(-1)] : [];
  });
  const [low, high] = [Math.min(0, ...bounds), Math.max(0, ...bounds)];
  const margin = (high - low || 1) / 16;
  return [low - margin, high + margin];
}

function ticks(low, high) {
  const rough = (high - low) / 8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const found = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) found.push(i * step);
  return found;
}
