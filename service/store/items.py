"""What a tensor and a graph are as the contents of a file, and the store that holds both."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ops_core.dtypes import UINT8, Array
from ops_core.graph import Graph
from ops_core.trace.invocation import plain
from service.store.directory import Directory
from service.store.shelves import Shelf, damaged
from service.store.tensor_files import Contents

# Smaller tensors are read, which costs less than making and ending a mapping.
SMALLEST_MAPPED_TENSOR = 2**16
_CONSTANT = "constant:"


def _only_tensor(contents: Contents) -> Array:
    return contents.arrays["tensor"]


class StoredGraph:
    """Parsing a large graph takes a while, so that waits until a pool thread asks for it."""

    def __init__(self, contents: Contents) -> None:
        self._arrays, self._name = contents.arrays, contents.metadata["name"]
        self.parsed: Graph | None = None

    def descriptor(self) -> Any:
        return self._document("descriptor")

    def graph(self) -> Graph:
        if self.parsed is None:
            document = self._document("graph")
            document["constants"] = document.get("constants", {}) | {
                key.removeprefix(_CONSTANT): array
                for key, array in self._arrays.items()
                if key.startswith(_CONSTANT)
            }
            self.parsed = Graph(document)
        return self.parsed

    def _document(self, key: str) -> Any:
        try:
            return json.loads(self._arrays[key].tobytes())
        except ValueError, KeyError:
            raise damaged("graph", self._name) from None


class Store:
    def __init__(self, root: Path, quota: int) -> None:
        directory = Directory(root, quota)
        self.let_go = directory.let_go
        self.tensors = Shelf(
            directory, "tensor", _only_tensor, most_open=256, mapped_bytes=SMALLEST_MAPPED_TENSOR
        )
        self.graphs = Shelf(directory, "graph", StoredGraph, most_open=32, mapped_bytes=1)

    def put_tensors(self, tensors: Mapping[str, Array]) -> None:
        self.tensors.put({name: Contents({"tensor": plain(x)}, {}) for name, x in tensors.items()})

    def put_graph(self, name: str, graph: Graph, descriptor: Mapping[str, Any]) -> None:
        arrays = {_CONSTANT + key: array for key, array in graph.constants.items()}
        # As tensors, since the format's header is limited to 100 MB.
        for key, document in (
            ("graph", graph.document() | {"constants": graph.bare}),
            ("descriptor", descriptor),
        ):
            arrays[key] = np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), UINT8)
        self.graphs.put({name: Contents(arrays, {})})
