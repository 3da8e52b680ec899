"""What an op's declaration is written with. `docs/adding-an-op.md` is the guide."""

from ops_core.declare.arguments import Args, BArg, DArg, IArg, TArg
from ops_core.declare.backward import backward, pull_back
from ops_core.declare.elementwise import elementwise
from ops_core.declare.examples import Example, Sample
from ops_core.declare.op import Op, op
from ops_core.declare.outputs import Known, Output, dtype_of
from ops_core.declare.roles import Anything, Float, Index, Indices, Integer, Mask, Number, Own, Real

__all__ = [
    "Anything",
    "Args",
    "BArg",
    "DArg",
    "Example",
    "Float",
    "IArg",
    "Index",
    "Indices",
    "Integer",
    "Known",
    "Mask",
    "Number",
    "Op",
    "Output",
    "Own",
    "Real",
    "Sample",
    "TArg",
    "backward",
    "dtype_of",
    "elementwise",
    "op",
    "pull_back",
]
