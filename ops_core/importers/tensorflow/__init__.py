"""TensorFlow's frozen GraphDefs as graphs. Needs the extra `ndops[tensorflow]`."""

from ops_core.importers.tensorflow.model import import_tensorflow, supported_ops

__all__ = ["import_tensorflow", "supported_ops"]
