// A tensor as a heat map: blue below zero, orange above, purple where it is not finite.

import { button, counted, html, note } from "./dom.js";
import { indexAt, shortText, typeText } from "./tensors.js";

const MOST_NUMBERED_SIDE = 16;
const MOST_PIXELS_A_SIDE = 512;
const SLICES_AT_ONCE = 6;
const BLUE = [59, 130, 246];
const ORANGE = [249, 115, 22];
const PURPLE = [168, 85, 247];

export function heatMap(tensor) {
  const caption = html("figcaption", {}, html("b", {}, tensor.name), " ", typeText(tensor));
  return html("figure", { class: "tensor" }, caption, contents(tensor));
}

function contents({ ref, shape, data }) {
  if (!data) return note("Stored on the server as ", html("code", {}, ref), ".");
  if (data.length === 0) return note("No elements.");

  const [rows, columns] = [1, 1, ...shape].slice(-2);
  const leading = shape.slice(0, -2);
  const count = data.length / (rows * columns);
  const finite = data.map(Number).filter(Number.isFinite);
  const least = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const greatest = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  const scale = Math.max(-least, greatest, Number.MIN_VALUE);
  const isNumbered = Math.max(rows, columns) <= MOST_NUMBERED_SIDE;

  const slices = html("div", { class: "slices" });
  const more = button("", showMore);
  function showMore() {
    const end = Math.min(count, slices.childElementCount + SLICES_AT_ONCE);
    for (let slice = slices.childElementCount; slice < end; slice++) {
      const at = (row, column) => data[(slice * rows + row) * columns + column];
      const label = leading.length > 0 && note(`[${indexAt(slice, leading).join(", ")}, :, :]`);
      const map = (isNumbered ? cells : pixels)(rows, columns, at, scale);
      slices.append(html("div", { class: "scrolls" }, label, map));
    }
    more.textContent = `${counted(count - end, "more slice")}…`;
    more.hidden = end === count;
  }
  showMore();
  const hasRange = !isNumbered && finite.length > 0;
  return [slices, more, hasRange && note(`From ${shortText(least)} to ${shortText(greatest)}`)];
}

function colour(value, scale) {
  const number = Number(value);
  if (!Number.isFinite(number)) return [...PURPLE, 0.55];
  return [...(number < 0 ? BLUE : ORANGE), 0.7 * (Math.abs(number) / scale)];
}

function cells(rows, columns, at, scale) {
  const grid = html("table", { class: "heat" });
  let longest = 4;
  for (let row = 0; row < rows; row++) {
    const line = grid.insertRow();
    for (let column = 0; column < columns; column++) {
      const value = at(row, column);
      const cell = html("td", { title: String(value) }, shortText(value));
      cell.style.setProperty("--heat", `rgba(${colour(value, scale)})`);
      line.append(cell);
      longest = Math.max(longest, cell.textContent.length);
    }
  }
  grid.style.setProperty("--cell-width", `${longest}ch`);
  return grid;
}

/** Past MOST_PIXELS_A_SIDE, evenly spaced elements stand for the rest. */
function pixels(rows, columns, at, scale) {
  const [height, width] = [rows, columns].map((extent) => Math.min(extent, MOST_PIXELS_A_SIDE));
  const image = new ImageData(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const value = at(Math.floor((y * rows) / height), Math.floor((x * columns) / width));
      const [red, green, blue, alpha] = colour(value, scale);
      image.data.set([red, green, blue, alpha * 255], (y * width + x) * 4);
    }
  }
  const canvas = html("canvas", { width, height, role: "img", "aria-label": "Heat map" });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const zoom = 280 / Math.max(width, height);
  canvas.style.width = `${Math.max(24, width * zoom)}px`;
  canvas.style.height = `${Math.max(24, height * zoom)}px`;
  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    const row = Math.floor((offsetY / canvas.clientHeight) * rows);
    const column = Math.floor((offsetX / canvas.clientWidth) * columns);
    canvas.title = `[${row}, ${column}] = ${at(row, column)}`;
  });
  return canvas;
}
