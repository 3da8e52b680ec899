"""Model files of other frameworks, by media type. Each importer loads on first use."""

import importlib
from typing import NamedTuple

from ndops.errors import DecodeError, StatusError
from ndops.formats import Buffer
from ops_core import control
from ops_core.graph import Graph
from ops_core.importers.builder import UnreadableModelError

# The file as bytes, its parsed form, and the arrays made from that.
_COPIES_WHILE_IMPORTING = 3


class Importer(NamedTuple):
    extra: str  # of the distribution, and the package under `ops_core.importers`

    def graph(self, body: Buffer) -> Graph:
        try:
            package = importlib.import_module(f"ops_core.importers.{self.extra}")
        except ModuleNotFoundError:
            raise StatusError(
                415,
                f"This server cannot read such a model; it needs the extra ndops[{self.extra}].",
            ) from None
        control.current.get().reserve(_COPIES_WHILE_IMPORTING * len(body))
        try:
            graph: Graph = getattr(package, f"import_{self.extra}")(body)
        except UnreadableModelError as error:
            raise DecodeError(error.detail) from None
        return graph


IMPORTERS = {
    "application/onnx": Importer("onnx"),
    "application/x-tensorflow-graphdef": Importer("tensorflow"),
}
