// Shows the page that the address names.

import { get } from "./api.js";
import { html, problem } from "./dom.js";
import { graphPage } from "./graph.js";
import { currentPlace, link } from "./links.js";
import { opPage } from "./op.js";
import { showList } from "./sidebar.js";

const STARTERS = ["gelu", "softmax", "matmul", "conv2d", "maxpool2d", "reduce_sum"];

const main = document.querySelector("main");
let ops = null;
let latestVisit = 0;

const SECTIONS = {
  ops: {
    entries: async () => (ops ??= (await get("ops")).ops.sort(byFamily)),
    page: opPage,
    welcome: () => [
      html("h1", {}, "Op explorer"),
      html("p", { class: "summary" }, "Choose an op to read about it, run it and see its gradient."),
      html(
        "p",
        { class: "row" },
        STARTERS.map((name) => html("a", { class: "tag", href: link("ops", name) }, name)),
      ),
    ],
  },
  graphs: {
    entries: async () => (await get("graphs")).graphs,
    page: graphPage,
    welcome: () => [
      html("h1", {}, "Stored graphs"),
      html("p", { class: "summary" }, "Choose a graph to see it drawn."),
      html("p", {}, html("code", {}, "PUT /graphs/{name}"), " stores a graph or a model."),
    ],
  },
};

/** Within a family, the backward ops come last. */
function byFamily(a, b) {
  const backward = a.name.endsWith("_bp") - b.name.endsWith("_bp");
  return a.family.localeCompare(b.family) || backward || a.name.localeCompare(b.name);
}

async function visit() {
  const thisVisit = ++latestVisit;
  let content;
  main.ariaBusy = "true";
  try {
    const place = currentPlace();
    const section = SECTIONS[place.kind];
    document.title = `${place.name || place.kind} · ndops`;
    document.body.classList.toggle("reading", place.name !== "");
    for (const kind of Object.keys(SECTIONS)) {
      document.getElementById(kind).ariaCurrent = kind === place.kind ? "page" : null;
    }
    const entries = await section.entries();
    if (thisVisit !== latestVisit) return;
    showList(place.kind, entries, place.name);
    content = place.name ? await section.page(place) : section.welcome();
  } catch (error) {
    content = problem(error);
  }
  if (thisVisit !== latestVisit) return;
  main.replaceChildren(html("article", {}, content));
  main.ariaBusy = "false";
  main.scrollTop = 0;
}

// On a narrow screen the list covers the page for as long as it has the focus.
document.querySelector("#entries").addEventListener("click", () => main.focus());
addEventListener("hashchange", visit);
visit();
