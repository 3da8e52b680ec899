// A call as a shell command or a Python program. The token is named, never written out.

import { serverUrl, token } from "./api.js";
import { isMap, write } from "./literals.js";

const PYTHON_WORDS = new Map([
  [null, "None"],
  [true, "True"],
  [false, "False"],
  ["NaN", "np.nan"],
  ["Infinity", "np.inf"],
  ["-Infinity", "-np.inf"],
]);
const KEYWORDS = new Map([
  ["iArgs", "i_args"],
  ["tArgs", "t_args"],
  ["bArgs", "b_args"],
  ["dArgs", "d_args"],
]);
const NUMPY_DTYPE = /^(bool|u?int(8|16|32|64)|float(16|32|64))$/;

export function asCurl(op, call) {
  const words = [`curl ${shellQuoted(`${serverUrl}/ops/${encodeURIComponent(op)}`)}`];
  if (token()) words.push('-H "Authorization: Bearer $NDOPS_TOKEN"');
  words.push(`--json ${shellQuoted(write(call, undefined, "  "))}`);
  return words.join(" \\\n  ");
}

function shellQuoted(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

export function asPython(op, { inputs, ...fields }) {
  const parts = [JSON.stringify(op), write(inputs ?? [], spellInPython, "  ")];
  for (const [field, value] of Object.entries(fields)) {
    if (!/^[a-z]+$/i.test(field)) throw new Error(`A call has no field ${write(field)}.`);
    if (value === null) continue;
    parts.push(`${KEYWORDS.get(field) ?? field}=${write(value, spellInPython, "  ")}`);
  }
  const call = `client.execute(\n  ${parts.join(",\n  ")},\n)`;
  const secret = token() ? ', token=os.environ["NDOPS_TOKEN"]' : "";
  const lines = [
    secret && "import os",
    "import ndops",
    call.includes("np.") && "import numpy as np",
    `\nclient = ndops.Client(${JSON.stringify(serverUrl)}${secret})`,
    `outputs = ${call}`,
    "print(outputs)",
  ];
  return lines.filter(Boolean).join("\n");
}

function spellInPython(value, indent) {
  const isArray = isMap(value) && NUMPY_DTYPE.test(value.dtype) && "data" in value && !value.order;
  if (!isArray) return PYTHON_WORDS.get(value);
  const array = `np.array(${write(value.data, spellInPython, indent)}, "${value.dtype}")`;
  return value.shape ? `${array}.reshape(${write(value.shape)})` : array;
}
