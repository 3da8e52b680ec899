"""Write the parts of `docs/` that derive from the code: `python -m scripts.write_reference`."""

import itertools
import json
import re
from pathlib import Path
from typing import Any

from ops_core.catalogue import all_ops
from ops_core.declare.descriptor import describe
from ops_core.importers.onnx.support import supported_ops as onnx_ops
from ops_core.importers.tensorflow import supported_ops as tensorflow_ops

DOCS = Path(__file__).parents[1] / "docs"
Json = dict[str, Any]


def _text(prose: str) -> str:
    """On one line, with what Markdown would read as markup escaped outside code."""
    parts = re.split(r"(`[^`]*`)", " ".join(prose.split()))
    parts[::2] = [re.sub(r"[*<]", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts).replace("|", r"\|")


def _tensors(listed: list[Json]) -> str:
    names = [f"{t['name']}..." if t["variadic"] else t["name"] for t in listed]
    return ", ".join(f"[{n}]" if t["optional"] else n for n, t in zip(names, listed, strict=True))


def _argument(arg: Json) -> str:
    default = "required" if arg["required"] else f"`{json.dumps(arg['default'])}`"
    cells = [f"`{arg['name']}`", _text(arg["type"]), default, arg["slot"] or "", _text(arg["doc"])]
    return f"| {' | '.join(cells)} |"


def _entry(op: Json, tables: dict[str, str]) -> str:
    blocks = [f"## {op['name']}", f"`({_tensors(op['inputs'])}) -> {_tensors(op['outputs'])}`"]
    blocks += [_text(paragraph) for paragraph in op["doc"].split("\n\n")]
    if op["args"]:
        head = ["| Argument | Type | Default | Slot | |", "|---|---|---|---|---|"]
        table = "\n".join([*head, *map(_argument, op["args"])])
        first = tables.setdefault(table, op["name"])
        blocks.append(
            table if first == op["name"] else f"Arguments as for [`{first}`](#{first.lower()})."
        )
    if op["aliases"]:
        blocks.append(f"Also: {', '.join(op['aliases'])}.")
    return "\n\n".join(blocks)


def _link(op: Json, folder: str = "") -> str:
    return f"[`{op['name']}`]({folder}{op['family']}.md#{op['name'].lower()})"


def _differences(ops: list[Json]) -> str:
    by_text: dict[str, list[Json]] = {}
    for op in ops:
        sentences = re.split(r"(?<=\.) (?=[A-Z`])", _text(op["doc"]))
        if about_nd4j := " ".join(sentence for sentence in sentences if "ND4J" in sentence):
            by_text.setdefault(about_nd4j, []).append(op)
    rows = [
        f"| {', '.join(_link(op, 'ops/') for op in alike)} | {text} |"
        for text, alike in by_text.items()
    ]
    return "\n".join(["| Op | |", "|---|---|", *rows])


def _with_sections(page: str, **sections: str) -> str:
    """A written page, with the text between each pair of markers replaced."""
    text = (DOCS / page).read_text()
    for name, content in sections.items():
        start, end = f"<!-- generated: {name} -->\n", "<!-- end -->"
        before, rest = text.split(start)
        text = f"{before}{start}{content}\n{rest[rest.index(end) :]}"
    return text


def pages() -> dict[str, str]:
    ops = sorted(map(describe, all_ops()), key=lambda op: (op["family"], op["name"].lower()))
    families = {
        name: list(group) for name, group in itertools.groupby(ops, lambda op: op["family"])
    }
    written = {}
    for name, members in families.items():
        tables: dict[str, str] = {}
        entries = [_entry(op, tables) for op in members]
        written[f"ops/{name}.md"] = "\n\n".join([f"# Ops: {name}", *entries]) + "\n"
    index = [
        f"| [{name}]({name}.md) | {' '.join(map(_link, members))} |"
        for name, members in families.items()
    ]
    return written | {
        "ops/README.md": _with_sections(
            "ops/README.md", ops="\n".join(["| Family | Ops |", "|---|---|", *index])
        ),
        "nd4j.md": _with_sections("nd4j.md", differences=_differences(ops)),
        "models.md": _with_sections(
            "models.md",
            onnx=", ".join(onnx_ops()) + ".",
            tensorflow=", ".join(tensorflow_ops()) + ".",
        ),
    }


if __name__ == "__main__":
    for page, content in pages().items():
        (DOCS / page).write_text(content)
