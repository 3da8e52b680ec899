// Places a graph's boxes in layers, from inputs at the top to outputs at the bottom.

export const BOX = { width: 156, height: 44 };
const PITCH = { x: 176, y: 76 };
const MARGIN = { x: 90, y: 24 };

/** `boxes` have `parents` and `children`, and come parents first. Sets each one's x and y. */
export function layOut(boxes) {
  for (const box of boxes) {
    box.layer = box.parents.reduce((layer, parent) => Math.max(layer, parent.layer + 1), 0);
  }
  // A weight belongs beside its first use, not at the top.
  for (const box of boxes.toReversed()) {
    if (box.parents.length > 0 || box.children.length === 0) continue;
    box.layer = box.children.reduce((layer, child) => Math.min(layer, child.layer - 1), Infinity);
  }
  const layers = [];
  for (const box of boxes) (layers[box.layer] ??= []).push(box);
  layers.forEach(placeLayer);

  const left = Math.min(0, ...boxes.map((box) => box.column));
  const right = Math.max(0, ...boxes.map((box) => box.column));
  for (const box of boxes) {
    box.x = MARGIN.x + (box.column - left) * PITCH.x;
    box.y = MARGIN.y + box.layer * PITCH.y;
  }
  return {
    width: 2 * MARGIN.x + (right - left) * PITCH.x + BOX.width,
    height: 2 * MARGIN.y + (layers.length - 1) * PITCH.y + BOX.height,
  };
}

/** Boxes go under their computed parents, as nearly as they fit; sources go to their right. */
function placeLayer(layer) {
  const computed = layer.filter((box) => box.parents.length > 0);
  for (const box of computed) {
    const leaders = box.parents.filter((parent) => parent.kind !== "constant");
    box.wanted = mean((leaders.length ? leaders : box.parents).map((parent) => parent.column));
  }
  computed.sort((a, b) => a.wanted - b.wanted);
  let next = -Infinity;
  for (const box of computed) {
    box.column = Math.max(box.wanted, next);
    next = box.column + 1;
  }
  const drift = mean(computed.map((box) => box.column - box.wanted));
  for (const box of computed) box.column -= drift;

  next = computed.length ? next - drift : 0;
  for (const box of layer) {
    if (box.parents.length === 0) box.column = next++;
  }
}

function mean(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
}

/** An edge that skips layers leaves from the side, to pass the boxes between. */
export function edgePath(from, to) {
  if (to.layer - from.layer > 1) {
    const side = to.x <= from.x ? -1 : 1;
    const [x1, x2] = [from, to].map((box) => box.x + (side < 0 ? 0 : BOX.width));
    const [y1, y2] = [from, to].map((box) => box.y + BOX.height / 2);
    const bow = side * Math.min(MARGIN.x, 24 + 12 * (to.layer - from.layer));
    return `M${x1} ${y1}C${x1 + bow} ${y1} ${x2 + bow} ${y2} ${x2} ${y2}`;
  }
  const [x1, x2] = [from, to].map((box) => box.x + BOX.width / 2);
  const [y1, y2] = [from.y + BOX.height, to.y];
  const middle = (y1 + y2) / 2;
  return `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}`;
}
