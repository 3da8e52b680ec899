// Starts Swagger UI on the server's OpenAPI document.

import { get, serverUrl, token } from "./api.js";
import { problem } from "./dom.js";

const main = document.querySelector("main");
const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
document.documentElement.classList.toggle("dark-mode", isDark);

try {
  const spec = await get("openapi.json", JSON.parse);
  const viewer = SwaggerUIBundle({
    domNode: main,
    spec: { ...spec, servers: [{ url: serverUrl }] },
    docExpansion: "none",
    defaultModelsExpandDepth: -1,
    filter: true,
    validatorUrl: null,
    onComplete: () => token() && viewer.preauthorizeApiKey("token", token()),
  });
} catch (error) {
  main.replaceChildren(problem(error));
}
