"""Compiling a plan's fused kernels in the background, while it runs on unfused ones."""

import logging
import os
import threading

from ops_core.kernels.runtime.compiler_link import background_compiler
from ops_core.trace.plan import Plan


class _Upgrader:
    """One thread at a time. A plan whose turn has not come is offered again after its next run."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._busy = threading.Lock()

    def offer(self, plan: Plan) -> None:
        if self._busy.acquire(blocking=False):
            threading.Thread(
                target=self._work, args=(plan,), name="ndops-fuse", daemon=True
            ).start()

    def wait(self) -> None:
        with self._busy:
            pass

    def _work(self, plan: Plan) -> None:
        try:
            if plan.upgrade:
                for kernel, signature in plan.upgrade.kernels:
                    kernel.code(signature, background_compiler)
                plan.successor = plan.upgrade
        except Exception:
            logging.getLogger("ndops").exception("A fused kernel did not compile")
        finally:
            plan.upgrade = None
            self._busy.release()


_upgrader = _Upgrader()
prepare_upgrade = _upgrader.offer
wait_for_upgrade = _upgrader.wait
