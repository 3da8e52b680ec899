// Reads JSON and writes it as JSON or Python, keeping every digit of a 64-bit integer.

const WIDTH = 42;

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value);
    return isRounded && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
  });
}

export function isMap(value) {
  return value !== null && typeof value === "object" && !Array.isArray(value);
}

/** `spell` may give the text for any value; lines break only where they would be long. */
export function write(value, spell = () => undefined, indent = "") {
  const spelled = spell(value, indent);
  if (spelled !== undefined) return spelled;
  if (value === null || typeof value !== "object") return writeAtom(value);

  const inner = `${indent}  `;
  const [open, close] = isMap(value) ? "{}" : "[]";
  const items = Object.entries(value).map(([key, item]) => {
    const label = isMap(value) ? `${JSON.stringify(key)}: ` : "";
    return label + write(item, spell, inner);
  });
  const line = open + items.join(", ") + close;
  const isRow = Array.isArray(value) && value.every((item) => typeof item !== "object");
  if (isRow || 2 * indent.length + line.length <= WIDTH) return line;
  return `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
}

function writeAtom(value) {
  if (typeof value === "bigint") return String(value);
  if (Object.is(value, -0)) return "-0.0";
  // Written out in full, a large float would be read back as an integer.
  if (typeof value === "number" && Math.abs(value) >= 2 ** 53) return value.toExponential();
  return JSON.stringify(value);
}
