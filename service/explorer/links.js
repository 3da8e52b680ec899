// The page's address: #/ops/NAME, #/ops/NAME?request=JSON and #/graphs/NAME.

export function link(kind, name, request) {
  const query = request === undefined ? "" : `?${new URLSearchParams({ request })}`;
  return `#/${kind}/${encodeURIComponent(name)}${query}`;
}

export function currentPlace() {
  const [, kind, name = "", query] =
    location.hash.match(/^#\/(ops|graphs)(?:\/([^?]*))?(\?.*)?$/) ?? [];
  return {
    kind: kind ?? "ops",
    name: decodeURIComponent(name),
    request: new URLSearchParams(query).get("request"),
  };
}
