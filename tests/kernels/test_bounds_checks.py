"""With Numba's bounds checks on, kernels that stay within their arrays run as they do without."""

import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from ops_core.control import Control
from ops_core.trace.recording import Trace

arrays = [np.arange(40, dtype="float32").reshape(2, 20), np.float32([[1], [2]])]
with Trace(arrays) as trace:
    x, column = trace.inputs
    plan = trace.plan([(x[:, ::-1] + column).dense()[::-1] * x])
for _ in range(3):
    print(plan.run(Control(), arrays)[0][1, :2])
"""


REDUCTIONS = """
import numpy as np
import ops_core

for dtype in ("float32", "float64"):
    for width in (25, 37, 70):
        for axis in (0, 1):
            x = np.ones((7, width), dtype)
            print(ops_core.execute("reduce_sum", [x], args={"dimensions": [axis]})[0].sum())
"""


def checked(program):
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


def test_reversed_and_broadcast_operands_pass():
    assert checked(PROGRAM) == "[400. 399.]\n" * 3


def test_reductions_end_with_their_last_row():
    assert checked(REDUCTIONS).split() == ["175.0", "175.0", "259.0", "259.0", "490.0", "490.0"] * 2
