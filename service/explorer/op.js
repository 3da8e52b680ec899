// An op's page, from its descriptor.

import { get } from "./api.js";
import { html, note, section, table } from "./dom.js";
import { write } from "./literals.js";
import { workbench } from "./workbench.js";

const DTYPE_GROUPS = {
  integers: ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"],
  floats: ["float16", "bfloat16", "float32", "float64"],
};

const code = (text) => html("code", {}, text);

export async function opPage({ name, request }) {
  const op = await get(`ops/${encodeURIComponent(name)}/descriptor`);
  const traits = [op.family, op.differentiable && "differentiable", op.in_place && "in place"];
  const tags = traits.filter(Boolean).map((trait) => html("span", { class: "tag" }, trait));
  const [summary, ...details] = op.doc.split("\n\n");
  return [
    html("div", { class: "row" }, html("h1", {}, op.name), tags),
    html("p", { class: "summary" }, withCode(summary)),
    details.map((paragraph) => html("p", { class: "prose" }, withCode(paragraph))),
    workbench(op, request),
    op.args.length > 0 && section("Arguments", argumentTable(op)),
    html("div", { class: "pair" }, section("Tensors", tensorTable(op)), section("Names", names(op))),
  ];
}

function withCode(text) {
  return text.split("`").map((part, position) => (position % 2 ? code(part) : part));
}

function argumentTable(op) {
  const rows = op.args.map((arg) => [
    code(arg.name),
    arg.type,
    arg.required ? "required" : code(write(arg.default)),
    arg.slot && code(arg.slot),
    html("div", { class: "meaning" }, withCode(arg.doc)),
  ]);
  return [
    table(["Name", "Type", "Default", "Position", "Meaning"], rows),
    op.ignored_slots.length > 0 && note(`Accepted and ignored: ${op.ignored_slots.join(", ")}`),
  ];
}

function tensorTable(op) {
  const row = (role) => (tensor) => [
    code(tensor.name),
    [tensor.optional && "optional ", role, tensor.variadic && "s, any number"],
    dtypesText(tensor.dtypes),
  ];
  const rows = [...op.inputs.map(row("input")), ...op.outputs.map(row("output"))];
  return table(["Name", "Role", "Dtypes"], rows);
}

function dtypesText(dtypes) {
  const groups = Object.entries(DTYPE_GROUPS).filter(([, members]) =>
    members.every((member) => dtypes.includes(member)),
  );
  const grouped = (dtype) => groups.find(([, members]) => members.includes(dtype))?.[0] ?? dtype;
  return [...new Set(dtypes.map(grouped))].join(", ");
}

function names(op) {
  const rows = [
    ["Aliases", op.aliases.join(", ")],
    ["ONNX", op.onnx.join(", ")],
    ["TensorFlow", op.tensorflow.join(", ")],
    ["ND4J type", `${op.op_type} ${op.op_num}`],
    ["ND4J hash", op.op_hash],
  ];
  return table([], rows.filter(([, text]) => text));
}
