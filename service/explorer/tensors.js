// Tensors as requests and replies spell them, brought to one form: flat data in C order.

import { isMap } from "./literals.js";

export function normalised(given) {
  const tensor = isMap(given) ? given : { data: given };
  if (tensor.data === undefined || tensor.data === null) return tensor;
  const nesting = [];
  for (let level = tensor.data; Array.isArray(level); level = level[0]) nesting.push(level.length);
  const shape = tensor.shape ?? nesting;
  const data = [tensor.data].flat(Infinity);
  const isColumnMajor = tensor.order?.toLowerCase() === "f" && nesting.length === 1;
  return { ...tensor, shape, data: isColumnMajor ? inRowOrder(data, shape) : data };
}

function inRowOrder(data, shape) {
  return data.map((_, position) => {
    const index = indexAt(position, shape);
    return data[index.reduceRight((offset, step, axis) => offset * shape[axis] + step, 0)];
  });
}

export function indexAt(position, shape) {
  const index = [];
  for (const extent of shape.toReversed()) {
    index.unshift(position % extent);
    position = Math.floor(position / extent);
  }
  return index;
}

/** The inputs of a call, each with its name. The last of a descriptor's inputs may repeat. */
export function namedInputs(op, inputs) {
  if (isMap(inputs)) {
    return Object.entries(inputs).flatMap(([name, given]) => {
      const repeats = op.inputs.find((input) => input.name === name)?.variadic;
      return repeats && given ? numbered(name, [given].flat()) : named(name, given);
    });
  }
  const rest = [...(inputs ?? [])];
  const found = op.inputs.flatMap(({ name, variadic }, position) => {
    if (!variadic) return named(name, rest.shift());
    const needed = op.inputs.slice(position + 1).filter((input) => !input.optional).length;
    return numbered(name, rest.splice(0, rest.length - needed));
  });
  return [...found, ...numbered("ignored", rest)];
}

function named(name, given) {
  return given === null || given === undefined ? [] : [{ ...normalised(given), name }];
}

function numbered(name, tensors) {
  return tensors.flatMap((given, position) => named(`${name}[${position}]`, given));
}

export function isFloat(tensor) {
  return tensor.dtype.includes("float");
}

export function typeText({ dtype, shape }) {
  const extents = shape && `[${shape.map((extent) => extent ?? "?").join(", ")}]`;
  return [dtype, shape?.length === 0 ? "scalar" : extents].filter(Boolean).join(" ");
}

/** At most about six characters; `String(value)` has every digit. */
export function shortText(value) {
  const number = Number(value);
  if (typeof value === "boolean" || Number.isNaN(number)) return String(value);
  if (!Number.isFinite(number)) return number > 0 ? "∞" : "-∞";
  const size = Math.abs(number);
  if (size >= 1e6 || (size > 0 && size < 1e-3)) return number.toExponential(1);
  const decimals = size >= 100 ? 1 : size >= 1 ? 2 : 3;
  return String(Number(number.toFixed(decimals)));
}
