// Calls the server, and asks for its token when it wants one.

import { button, html, note } from "./dom.js";
import { parse } from "./literals.js";

export const serverUrl = new URL("..", import.meta.url).href.replace(/\/$/, "");

const TOKEN_KEY = `ndops token for ${serverUrl}`;
let asking = null;

export const token = () => sessionStorage.getItem(TOKEN_KEY);
export const get = (path, read = parse) => send(path, {}, read);
export const post = (path, body) => send(path, { method: "POST", body }, parse);

async function send(path, options, read) {
  const sentToken = token();
  const headers = { accept: "application/json" };
  if (options.method) headers["content-type"] = "application/json";
  if (sentToken) {
    // A header is bytes, and the server compares UTF-8.
    headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sentToken))}`;
  }
  const response = await fetch(`${serverUrl}/${path}`, { ...options, headers }).catch(() => {
    throw new Error(`The server at ${serverUrl} does not answer.`);
  });
  if (response.ok) return read(await response.text());

  const isOurs = response.headers.get("content-type")?.includes("problem+json");
  const detail = isOurs ? (await response.json()).detail : `The reply was a ${response.status}.`;
  if (response.status === 401) {
    const canRetry = token() !== sentToken || (await (asking ??= askForToken(sentToken && detail)));
    if (canRetry) return send(path, options, read);
  }
  throw new Error(detail);
}

function askForToken(refusal) {
  const field = html("input", { type: "password", required: "", autocomplete: "off" });
  const form = html(
    "form",
    { method: "dialog" },
    html("h2", {}, "This server needs a token"),
    refusal && html("p", { class: "problem", role: "alert" }, refusal),
    html("label", {}, "Token", field),
    note("It is the server's NDOPS_TOKEN, and is kept until this tab closes."),
    html("button", { class: "primary", value: "use" }, "Continue"),
    button("Cancel", () => dialog.close()),
  );
  const dialog = html("dialog", { class: "controls", "aria-label": "Sign in" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (dialog.returnValue) sessionStorage.setItem(TOKEN_KEY, field.value.trim());
      dialog.remove();
      asking = null;
      resolve(dialog.returnValue !== "");
    });
  });
}
