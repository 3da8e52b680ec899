// The searchable list of ops or graphs.

import { counted, html } from "./dom.js";
import { link } from "./links.js";

const search = document.querySelector("#search");
const list = document.querySelector("#entries");
const count = document.querySelector("#count");
let shown = { kind: null, entries: [], name: "" };

export function showList(kind, entries, name) {
  if (kind !== shown.kind) search.value = "";
  const isSameList = entries === shown.entries;
  shown = { kind, entries, name };
  search.placeholder = `Search ${kind}  ( / )`;
  if (isSameList) markCurrent("nearest");
  else render("center");
}

function render(alignment) {
  const query = search.value.trim().toLowerCase();
  const found = query ? ranked(shown.entries, query) : shown.entries;
  const groups = Map.groupBy(found, (entry) => (query ? "" : (entry.family ?? "")));
  const items = [...groups].map(([family, entries]) =>
    html("div", {}, family && html("h2", {}, family), entries.map(item)),
  );
  list.replaceChildren(...items);
  list.scrollTop = 0;
  count.textContent = counted(found.length, shown.kind.slice(0, -1));
  markCurrent(alignment);
}

function item({ name, summary }) {
  const about = summary && html("span", {}, summary.replaceAll("`", ""));
  return html("a", { href: link(shown.kind, name), tabindex: -1 }, html("b", {}, name), about);
}

/** The list is one stop for the Tab key; the arrow keys move within it. */
function markCurrent(alignment) {
  const links = [...list.querySelectorAll("a")];
  const current = links.find((a) => a.firstChild.textContent === shown.name);
  for (const a of links) {
    a.ariaCurrent = a === current ? "page" : null;
    a.tabIndex = a === (current ?? links[0]) ? 0 : -1;
  }
  if (alignment) current?.scrollIntoView({ block: alignment });
}

function ranked(entries, query) {
  const squeezed = (text) => text.toLowerCase().replace(/[\s_]/g, "");
  const wanted = squeezed(query) || query;
  function rank({ name, aliases = [], family = "", summary = "" }) {
    const [own, others] = [squeezed(name), aliases.map(squeezed)];
    const text = [name, ...aliases, family, summary].join(" ").toLowerCase();
    const bestFirst = [
      name.toLowerCase() === query,
      own === wanted,
      others.includes(wanted),
      own.startsWith(wanted),
      own.includes(wanted),
      others.some((alias) => alias.includes(wanted)),
      query.split(/\s+/).every((word) => text.includes(word)),
    ];
    return bestFirst.indexOf(true);
  }
  return entries
    .map((entry) => ({ entry, rank: rank(entry) }))
    .filter((match) => match.rank >= 0)
    .sort((a, b) => a.rank - b.rank)
    .map((match) => match.entry);
}

search.addEventListener("input", () => shown.kind && render());

search.parentElement.addEventListener("keydown", (event) => {
  const stops = [search, ...list.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Enter" && event.target === search) {
    stops[1]?.click();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
