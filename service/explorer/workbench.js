// The editable request, its result, and the same call as code.

import { button, html, note, problem, section } from "./dom.js";
import { link } from "./links.js";
import { isMap, parse, write } from "./literals.js";
import { results } from "./results.js";
import { asCurl, asPython } from "./snippets.js";

const LANGUAGES = { curl: asCurl, Python: asPython };
let language = "curl";

export function workbench(op, linkedRequest) {
  const editor = html("textarea", { "aria-label": "Request body", spellcheck: "false" });
  const result = html("div", { id: "result" });
  const code = html("pre", { tabindex: 0 });
  let latestRun = 0;

  async function run() {
    const thisRun = ++latestRun;
    result.ariaBusy = "true";
    let shown;
    try {
      shown = await results(op, editor.value, readRequest(editor.value));
    } catch (error) {
      shown = problem(error);
    }
    if (thisRun !== latestRun) return;
    result.replaceChildren(shown);
    result.ariaBusy = "false";
  }

  function runEdited() {
    history.replaceState(null, "", link("ops", op.name, editor.value));
    run();
  }

  function refresh() {
    editor.rows = Math.min(18, Math.max(4, editor.value.split("\n").length + 1));
    for (const tab of tabs) tab.ariaPressed = tab.textContent === language;
    copy.textContent = "Copy";
    try {
      const { output_grads, ...call } = readRequest(editor.value);
      code.textContent = LANGUAGES[language](op.name, call);
    } catch (error) {
      code.textContent = `# ${JSON.stringify(error.message).slice(1, -1)}`;
    }
  }

  function load(example) {
    editor.value = write(example.request);
    refresh();
    run();
  }

  async function copyCode() {
    getSelection().selectAllChildren(code);
    // Browsers give no clipboard to a page on plain HTTP, except on localhost.
    await navigator.clipboard?.writeText(code.textContent);
    copy.textContent = navigator.clipboard ? "Copied" : "Press Ctrl+C";
  }

  const copy = button("Copy", copyCode, { class: "last" });
  const tabs = Object.keys(LANGUAGES).map((name) =>
    button(name, () => {
      language = name;
      refresh();
    }),
  );
  const examples = op.examples.map((example, position) =>
    button(op.examples.length > 1 ? `Example ${position + 1}` : "Reset", () => {
      history.replaceState(null, "", link("ops", op.name));
      load(example);
    }),
  );
  editor.addEventListener("input", refresh);
  editor.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runEdited();
  });

  if (linkedRequest === null) {
    load(op.examples[0]);
  } else {
    // Anyone can write a link, and a call can overwrite a stored tensor.
    editor.value = linkedRequest;
    refresh();
    result.append(note("This request came with the link. Read it, then press Run."));
  }
  const actions = [button("Run", runEdited, { class: "primary" }), examples];
  const hint = html("kbd", { class: "last" }, "Ctrl+Enter");
  return html(
    "div",
    { class: "workbench" },
    section("Request", editor, html("div", { class: "row" }, actions, hint)),
    section("Result", result),
    section("Code", html("div", { class: "row" }, tabs, copy), code),
  );
}

function readRequest(text) {
  let request;
  try {
    request = parse(text);
  } catch (error) {
    throw new Error(`The request is not JSON: ${error.message}.`);
  }
  if (!isMap(request)) throw new Error('The request must be a map, such as {"inputs": [[1, 2]]}.');
  return request;
}
