"""ONNX models as graphs. Needs the extra `ndops[onnx]`."""

from ops_core.importers.onnx.model import import_onnx

__all__ = ["import_onnx"]
