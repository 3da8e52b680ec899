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


def test_reversed_and_broadcast_operands_pass():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert printed == "[400. 399.]\n" * 3
