// A stored graph's page: a drawing that can be zoomed, searched and followed.

import { get } from "./api.js";
import { button, counted, html, note, section, svg, table } from "./dom.js";
import { BOX, edgePath, layOut } from "./layout.js";
import { link } from "./links.js";
import { typeText } from "./tensors.js";

const MOST_DRAWN_NODES = 3000;
const MOST_LABEL_CHARACTERS = 20;

export async function graphPage({ name }) {
  const graph = await get(`graphs/${encodeURIComponent(name)}/descriptor`);
  const tags = [counted(graph.nodes.length, "node"), counted(graph.constants.length, "constant")];
  const values = (list) => table([], list.map((x) => [html("code", {}, x.name), typeText(x)]));
  return [
    html(
      "div",
      { class: "row" },
      html("h1", {}, graph.name),
      tags.map((tag) => html("span", { class: "tag" }, tag)),
    ),
    graph.nodes.length > MOST_DRAWN_NODES &&
      note(`Only the first ${counted(MOST_DRAWN_NODES, "node")} are drawn.`),
    drawing(connectedBoxes(graph)),
    html(
      "div",
      { class: "pair" },
      section("Inputs", values(graph.inputs)),
      section("Outputs", values(graph.outputs)),
    ),
  ];
}

/** The descriptor lists a node after those that it reads. */
function connectedBoxes(graph) {
  const nodes = graph.nodes.slice(0, MOST_DRAWN_NODES);
  const used = new Set(nodes.flatMap((node) => node.inputs));
  const results = new Set(graph.outputs.map((output) => output.name));
  const makers = new Map();
  const boxes = [];
  function add(kind, title, subtitle, inputs, outputs) {
    const parents = [...new Set(inputs.map((input) => makers.get(input)))].filter(Boolean);
    const isResult = outputs.some((output) => results.has(output));
    const box = { kind, title, subtitle, outputs, isResult, parents, children: [] };
    for (const parent of parents) parent.children.push(box);
    for (const output of outputs) makers.set(output, box);
    boxes.push(box);
  }
  for (const x of graph.inputs) add("input", x.name, typeText(x), [], [x.name]);
  for (const x of graph.constants) {
    if (used.has(x.name) || results.has(x.name)) add("constant", x.name, typeText(x), [], [x.name]);
  }
  for (const node of nodes) {
    const outputs = node.outputs.filter(Boolean);
    add("op", node.op, outputs.join(", "), node.inputs, outputs);
  }
  return boxes;
}

function drawing(boxes) {
  const { width, height } = layOut(boxes);
  const edges = boxes.flatMap((to) =>
    to.parents.map((from) => ({ from, to, path: svg("path", { d: edgePath(from, to) }) })),
  );
  for (const box of boxes) box.element = drawBox(box, () => select(box));
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, height },
    edges.map((edge) => edge.path),
    boxes.map((box) => box.element),
  );
  const view = html("div", { class: "drawing", tabindex: 0, "aria-label": "Drawing" }, picture);
  const details = html("div", { class: "details" }, note("Choose a box to follow its edges."));
  let selected = null;
  let zoom = 1;

  function select(box) {
    selected?.element.classList.remove("selected");
    selected = box;
    box.element.classList.add("selected");
    for (const { from, to, path } of edges) path.classList.toggle("lit", from === box || to === box);
    details.replaceChildren(describe(box, follow));
  }

  function centre(x, y) {
    view.scrollTo(x * zoom - view.clientWidth / 2, y * zoom - view.clientHeight / 2);
  }

  function reveal(box) {
    select(box);
    setZoom(Math.max(zoom, 1));
    centre(box.x + BOX.width / 2, box.y);
  }

  function follow(box) {
    reveal(box);
    details.querySelector("button")?.focus({ preventScroll: true });
  }

  function setZoom(wanted) {
    const x = (view.scrollLeft + view.clientWidth / 2) / zoom;
    const y = (view.scrollTop + view.clientHeight / 2) / zoom;
    zoom = Math.min(2, Math.max(0.02, wanted));
    picture.setAttribute("width", width * zoom);
    picture.setAttribute("height", height * zoom);
    centre(x, y);
  }

  function findNext({ key, target }) {
    if (key !== "Enter") return;
    const query = target.value.trim().toLowerCase();
    const found = boxes.filter((box) =>
      [box.title, ...box.outputs].some((name) => name.toLowerCase().includes(query)),
    );
    if (found.length) reveal(found[(found.indexOf(selected) + 1) % found.length]);
    else details.replaceChildren(note("No op or tensor has that in its name."));
  }

  const label = "Find an op or tensor";
  const tools = [
    html("input", { type: "search", placeholder: label, "aria-label": label, onkeydown: findNext }),
    button("−", () => setZoom(zoom / 1.5), { "aria-label": "Zoom out", class: "last" }),
    button("+", () => setZoom(zoom * 1.5), { "aria-label": "Zoom in" }),
    button("Fit", () => setZoom(Math.min(1, view.clientWidth / width))),
  ];
  requestAnimationFrame(() => centre((boxes[0]?.x ?? 0) + BOX.width / 2, 0));
  return section("Graph", html("div", { class: "row" }, tools), view, details);
}

function drawBox(box, onclick) {
  const kind = `box ${box.kind}${box.isResult ? " result" : ""}`;
  return svg(
    "g",
    { class: kind, transform: `translate(${box.x} ${box.y})`, onclick },
    svg("title", {}, `${box.title}\n${box.subtitle}`),
    svg("rect", { ...BOX, rx: box.kind === "input" ? 20 : 7 }),
    svg("text", { x: BOX.width / 2, y: 19 }, shortened(box.title)),
    svg("text", { x: BOX.width / 2, y: 34, class: "minor" }, shortened(box.subtitle)),
  );
}

/** A model's tensor names differ mostly at their ends. */
function shortened(text) {
  const characters = [...text];
  if (characters.length <= MOST_LABEL_CHARACTERS) return text;
  return `…${characters.slice(1 - MOST_LABEL_CHARACTERS).join("")}`;
}

function describe(box, follow) {
  const isOp = box.kind === "op" && box.title !== "grad";
  const title = isOp ? html("a", { href: link("ops", box.title) }, box.title) : box.title;
  const neighbours = (label, others) =>
    others.length > 0 && [
      note(label),
      others.map((other) => button(other.outputs.join(", ") || other.title, () => follow(other))),
    ];
  return html(
    "div",
    { class: "row" },
    html("b", {}, title),
    html("code", {}, box.subtitle),
    neighbours("reads", box.parents),
    neighbours("feeds", box.children),
  );
}
