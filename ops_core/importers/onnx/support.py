"""Which of ONNX's ops can be imported, for the docs."""

from onnx import defs

from ops_core.importers.onnx.functions import is_function
from ops_core.importers.onnx.translations import TRANSLATIONS


def supported_ops() -> list[str]:
    """Those that are translated, then with an asterisk those that are expanded as functions."""
    functions = {s.name for s in defs.get_all_schemas() if not s.domain and is_function(s)}
    return [
        *sorted(TRANSLATIONS),
        *(rf"{name}\*" for name in sorted(functions - TRANSLATIONS.keys())),
    ]
