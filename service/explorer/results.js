// Runs a call and shows what went in, what came out and the gradients.

import { post } from "./api.js";
import { html, note, problem } from "./dom.js";
import { heatMap } from "./heatmap.js";
import { write } from "./literals.js";
import { plot } from "./plot.js";
import { isFloat, namedInputs } from "./tensors.js";

const ELEMENTWISE_FAMILIES = ["activations", "arithmetic", "mathematics"];
const CURVE_STEPS = 400;
const MOST_DOTS = 32;
const MOST_ONES = 2 ** 18;
const UPSTREAM_HINT = "Gradients are of the outputs' sum, unless you add output_grads.";

export async function results(op, text, { output_grads: upstream, ...call }) {
  // The text goes as typed where it can, so that the server's sentence is about what was typed.
  const { outputs } = await post(path(op), upstream === undefined ? text : write(call));
  const inputs = namedInputs(op, call.inputs);
  const readOnly = { ...call, store: null };
  const [curve, grads] = await Promise.all([
    isElementwise(op, inputs, outputs) && curves(op, readOnly, inputs[0], outputs[0]).catch(problem),
    op.differentiable && gradients(op, readOnly, upstream, outputs).catch(problem),
  ]);
  const groups = [
    inputs.length > 0 && group("Inputs", inputs.map(heatMap)),
    group("Outputs", outputs.map(heatMap)),
    grads && group("Gradients", grads),
  ];
  const hint = grads && !upstream && note(UPSTREAM_HINT);
  return html("div", {}, curve, html("div", { class: "groups" }, groups), hint);
}

function path(op) {
  return `ops/${encodeURIComponent(op.name)}`;
}

function group(title, figures) {
  const body = html("div", { class: "figures" }, figures);
  return html("section", { "aria-label": title }, html("h3", {}, title), body);
}

async function gradientsOf(op, call, upstream) {
  const { grads } = await post(`${path(op)}/grad`, write({ ...call, output_grads: upstream }));
  return grads.filter(Boolean);
}

function ones({ dtype, shape, data }) {
  return { dtype, shape, data: data.map(() => 1) };
}

async function gradients(op, call, upstream, outputs) {
  if (!outputs.some(isFloat)) return null;
  if (!upstream && !outputs.every(({ data }) => data?.length <= MOST_ONES)) {
    return note("Outputs that are stored or this large need output_grads.");
  }
  const allOnes = () => outputs.map((output) => (isFloat(output) ? ones(output) : null));
  const grads = await gradientsOf(op, call, upstream ?? allOnes());
  return grads.length > 0 && grads.map(heatMap);
}

function isElementwise(op, inputs, outputs) {
  return (
    ELEMENTWISE_FAMILIES.includes(op.family) &&
    inputs.length === 1 &&
    outputs.length === 1 &&
    op.inputs[0].dtypes.includes("float64") &&
    inputs[0].data?.length > 0 &&
    typeof inputs[0].data[0] !== "boolean" &&
    outputs[0].data?.length > 0 &&
    String(inputs[0].shape) === String(outputs[0].shape)
  );
}

async function curves(op, call, input, output) {
  const dots = input.data.slice(0, MOST_DOTS).map((x, i) => [Number(x), Number(output.data[i])]);
  const sizes = dots.map(([x]) => Math.abs(x)).filter((size) => size <= 10);
  const reach = Math.floor(Math.max(3, ...sizes)) + 1;
  const xs = Array.from({ length: CURVE_STEPS + 1 }, (_, i) => reach * ((2 * i) / CURVE_STEPS - 1));
  const sampled = { ...call, inputs: [{ dtype: "float64", data: xs }] };
  const [values] = (await post(path(op), write(sampled))).outputs;
  if (values.data.length !== xs.length) return null;

  const found = [{ label: `${op.name}(${input.name})`, kind: "value", ys: values.data.map(Number) }];
  if (op.differentiable && isFloat(values)) {
    for (const { data } of await gradientsOf(op, sampled, [ones(values)])) {
      found.push({ label: "derivative", kind: "slope", ys: data.map(Number) });
    }
  }
  return plot(xs, found, dots);
}
