"""Noticing that a worker has one caller, who sends a request as soon as it has a reply."""

import asyncio
import os
from time import perf_counter

from ops_core.kernels.pool import thread_count

_PROMPT_SECONDS = 0.0002


class LoneCaller:
    """Waking a sleeping loop adds a third to a small call, so it stays awake for a prompt one."""

    def __init__(self) -> None:
        self.connection = 0  # The id of the one that sent the last two requests, if one did.
        self._latest = 0
        self._is_prompt = self._is_awake = False
        self._expected_by = 0.0

    def note_request(self, connection: int) -> None:
        self.connection = connection if connection == self._latest else 0
        self._latest = connection
        if self.connection:
            self._is_prompt = perf_counter() < self._expected_by
        self._expected_by = 0

    def note_reply(self) -> None:
        self._expected_by = perf_counter() + _PROMPT_SECONDS
        if self._is_prompt and not self._is_awake and thread_count() > 1:
            self._is_awake = True
            asyncio.get_running_loop().call_soon(self._stay_awake)

    def _stay_awake(self) -> None:
        self._is_awake = perf_counter() < self._expected_by
        if self._is_awake:
            os.sched_yield()  # The caller may be waiting for this very CPU.
            asyncio.get_running_loop().call_soon(self._stay_awake)


lone_caller = LoneCaller()
