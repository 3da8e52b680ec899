"""Sharing the event loop between long bodies and everything else."""

import asyncio
from collections import deque

from service.settings import MIB

# Filling this much fresh memory can take milliseconds.
READ_BYTES = MIB

_waiting: deque[asyncio.Transport] = deque()


def wait_for_turn(transport: asyncio.Transport) -> None:
    """Pause its reading. Of all that wait, one goes on in each turn of the loop."""
    transport.pause_reading()
    _waiting.append(transport)
    if len(_waiting) == 1:
        asyncio.get_running_loop().call_soon(_resume_one)


def _resume_one() -> None:
    transport = _waiting.popleft()
    if _waiting:
        asyncio.get_running_loop().call_soon(_resume_one)
    if not transport.is_closing():
        transport.resume_reading()
