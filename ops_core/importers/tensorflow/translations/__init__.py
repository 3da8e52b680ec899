"""TensorFlow's ops in terms of the catalogue's, one topic a file."""

from ops_core.importers.tensorflow.node import TRANSLATIONS
from ops_core.importers.tensorflow.translations import elementwise, layers, shapes, windows

__all__ = ["TRANSLATIONS", "elementwise", "layers", "shapes", "windows"]
