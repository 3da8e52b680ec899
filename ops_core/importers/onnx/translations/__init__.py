"""From each ONNX op to catalogue ops. An op that ONNX defines as a function needs no entry."""

from ops_core.importers.onnx.node import TRANSLATIONS
from ops_core.importers.onnx.translations import (
    elementwise,
    indexing,
    layers,
    quantization,
    reductions,
    shapes,
    windows,
)

__all__ = [
    "TRANSLATIONS",
    "elementwise",
    "indexing",
    "layers",
    "quantization",
    "reductions",
    "shapes",
    "windows",
]
