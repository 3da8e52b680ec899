"""The line to the compiler process.

Compiling elsewhere keeps Numba's import time, memory and hold on the GIL out of the caller.
"""

import os
import pickle
import subprocess
import sys
import threading
from typing import Any, NamedTuple

from ops_core.kernels.runtime.signature import Signature
from ops_core.kernels.target import CPU

_IDLE_SECONDS = 30.0


class Order(NamedTuple):
    """All that the compiler needs to find and specialise a kernel."""

    module: str
    name: str
    constants: tuple[Any, ...] | None  # the arguments of a kernel family
    signature: Signature


class CompileError(RuntimeError):
    """A kernel did not compile, which is a bug of ours."""


class CompilerLink:
    """Starts the process on first use, and ends it when it has been idle for a while."""

    def __init__(self, niceness: int = 0) -> None:
        self._niceness = niceness
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.turn = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer: threading.Timer | None = None

    def compile(self, order: Order) -> bytes:
        with self.turn:
            if self._timer:
                self._timer.cancel()
            try:
                reply = self._exchange(order)
            except BaseException:
                self._stop()  # a reply that is still to come would answer the next order
                raise
            self._timer = threading.Timer(_IDLE_SECONDS, self.close)
            self._timer.daemon = True
            self._timer.start()
        if isinstance(reply, str):
            raise CompileError(f"{order.module}.{order.name} {order.signature}:\n{reply}")
        return reply

    def close(self) -> None:
        with self.turn:
            self._stop()

    def _exchange(self, order: Order) -> bytes | str:
        if self._process is None or self._process.poll() is not None:
            self._process = _start(self._niceness)
        assert self._process.stdin
        assert self._process.stdout
        pickle.dump(order, self._process.stdin)
        self._process.stdin.flush()
        reply: bytes | str = pickle.load(self._process.stdout)
        return reply

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


def _start(niceness: int) -> subprocess.Popen[bytes]:
    settings = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "NDOPS_CPU": CPU,
        "NUMBA_CPU_NAME": CPU,
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_DISABLE_JIT": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "ops_core.kernels.compiler", str(niceness)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | settings,
        start_new_session=True,  # a Ctrl-C must not end a compile that a draining server awaits
    )


compiler = CompilerLink()
# Its own process, so that no call ever waits behind work that is only an improvement.
background_compiler = CompilerLink(niceness=10)
