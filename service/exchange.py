"""One request on its way through: decode, validate, admit, run, encode.

A route is a coroutine that takes an `Exchange` and returns a `Reply`:

    call = await exchange.read(parse)
    outputs = await exchange.run(call)
    return await exchange.reply(document, outputs)

Each step stays on the event loop if it is tiny and otherwise goes to the pool, under the
request's limits, memory budget and deadline.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from starlette.types import Receive, Scope

from ndops.errors import StatusError
from ndops.formats import JSON, MSGPACK, SMALL_BYTES, Buffer, Format
from ops_core.control import Control
from ops_core.dtypes import Array
from ops_core.errors import LimitError, brief
from service import bodies, skeleton
from service.metrics import Metrics
from service.negotiation import reply_format, request_format
from service.pool import Pool, Ticket
from service.problems import Reply
from service.quick_plans import Cost, QuickPlans
from service.settings import MIB, Settings
from service.store import NotAtHandError, Store
from service.transport.cycle import EXTENSION, Cycle

# Below these, a step takes about as long as handing it to a thread would.
_INLINE_WORK = 2**21
_INLINE_BYTES = 2 * MIB
_INLINE_VALUES = 4096
_INLINE_STEPS = 256
# Binary data is seldom touched in decoding: at worst it is moved, to align it.
_INLINE_BINARY_BYTES = 16 * MIB
# A job that ends within this time is spared the cost of being watched.
_UNWATCHED_SECONDS = 0.005
# Nothing can stop a run on the event loop, so a call with less time than this goes to the pool.
_TIGHT_SECONDS = 1

# What a value outside binary data costs, as a Python object and in elementary operations.
_VALUE_BYTES = 48
_CONTAINER_BYTES = 96
_VALUE_WORK = 256
_JSON_NUMBER_BYTES = 25

_CONTENT_TYPES = {form: (b"content-type", form.media_type.encode()) for form in (JSON, MSGPACK)}


class Runnable[Result](Protocol):
    """A bound call of an op or a graph."""

    def ready_plan(self) -> Cost | None: ...

    def run(self, control: Control, donate: bool) -> Result: ...


@dataclass(frozen=True, slots=True)
class Service:
    """What the requests of one worker share."""

    settings: Settings
    pool: Pool
    metrics: Metrics
    store: Store
    quick_plans: QuickPlans = field(default_factory=QuickPlans)


class Exchange:
    def __init__(
        self, service: Service, scope: Scope, receive: Receive, params: Mapping[str, str]
    ) -> None:
        self.started = perf_counter()
        self.service = service
        self.scope = scope
        self.params = params
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.cycle: Cycle | None = (scope.get("extensions") or {}).get(EXTENSION)
        self.ticket = Ticket(service.pool)
        self._receive = receive
        self.op = ""  # The label in metrics and logs. A route sets it, never to a caller's text.
        self.body: Buffer = b""
        self.compute_seconds: float | None = None
        self.used_pool = False
        self.stored: dict[str, Array] = {}  # Read once, so that a call sees one value of each.
        self.stored_bytes = 0
        self._values = 0
        self._deadline = math.inf

    async def read_body(self, data_start: int | None = None) -> Buffer:
        """The raw body. Read it before any other step, since those listen for a disconnect.

        `data_start` is the offset of its first tensor, where that is known.
        """
        cycle, settings = self.cycle, self.service.settings
        if b"x-request-timeout" in self.headers:
            self._seconds_allowed()
        if cycle is not None and cycle.complete:
            self.body = cycle.take_body()
            if len(self.body) > settings.max_body_bytes:
                raise bodies.too_long(len(self.body), settings)
        else:
            length = self.headers.get(b"content-length", b"")
            reader = bodies.BodyReader(self._receive, cycle, self.ticket, settings)
            self.body = await reader.read(int(length) if length.isdigit() else None, data_start)
        return self.body

    async def read[Result](self, parse: Callable[[Any], Result]) -> Result:
        """Decode the body and give the document to `parse`, whose cost must follow its size.

        `parse` may read the store, as a job of `with_store`.
        """
        form = request_format(
            self.headers.get(b"content-type"), self.headers.get(b"content-encoding")
        )
        body = await self.read_body()
        if len(body) <= SMALL_BYTES:
            return await self.with_store(partial(parse, form.decode(body)))
        if form is MSGPACK and len(body) <= _INLINE_BINARY_BYTES:
            document = skeleton.decoded(memoryview(body))
            if document is not None:
                return await self.with_store(partial(parse, document))

        def decode_and_parse() -> Result:
            self.ticket.admit(len(body) // 8)
            return parse(form.decode(body, self.meter))

        return await self.offload(decode_and_parse)

    async def with_store[Result](self, job: Callable[[], Result]) -> Result:
        """Run a short `job` here, and again in the pool if it turns out to need the disk."""
        try:
            return job()
        except NotAtHandError:
            pass
        return await self.offload(job)

    async def change_store[Item](self, change: Callable[[Item], None], item: Item) -> None:
        """Call `change(item)` in the pool, without holding a slot while it waits for the disk."""

        def job() -> None:
            with self.ticket.waiting():
                change(item)

        await self.offload(job)

    async def run[Result](self, call: Runnable[Result]) -> Result:
        """Run `call`, which may overwrite those of its inputs that are writable."""
        plan = call.ready_plan()
        if plan is None:
            return await self.compute(partial(call.run, self.ticket, True))
        if (
            plan.work <= _INLINE_WORK
            and plan.output_bytes <= _INLINE_BYTES
            and len(plan.steps) <= _INLINE_STEPS
            and len(self.body) + self.stored_bytes <= _INLINE_BYTES
        ):
            return self._run_here(call)
        quick_plans = self.service.quick_plans
        if plan in quick_plans and self._may_hold_the_loop():
            self.ticket.uses_helpers = True
            result = self._run_here(call)
        else:
            result = await self.compute(partial(call.run, self.ticket, True))
        quick_plans.note(plan, self.compute_seconds or 0)
        return result

    async def compute[Result](self, job: Callable[[], Result]) -> Result:
        """As `offload`, and the time counts as compute time."""
        start, queued = perf_counter(), self.ticket.queue_seconds
        result = await self.offload(job)
        self.compute_seconds = perf_counter() - start - (self.ticket.queue_seconds - queued)
        return result

    async def offload[Result](self, job: Callable[[], Result]) -> Result:
        """Run `job` in the pool, with the ticket as `control.current`.

        It starts in the light lane; it calls `ticket.admit` before doing much.
        """
        if not self.used_pool:
            self._deadline = perf_counter() + self._seconds_allowed()
            self.used_pool = True
        remaining = self._deadline - perf_counter()
        if remaining <= 0:
            raise self._too_late()
        outcome = self.service.pool.submit(self.ticket, job)
        timer = outcome.get_loop().call_later(
            min(remaining, _UNWATCHED_SECONDS), self._start_watching, outcome
        )
        try:
            return await outcome
        finally:
            timer.cancel()
            del outcome  # Or an exception's traceback would hold the body in a cycle.

    async def reply(
        self, document: object, arrays: Iterable[Array | None] = (), form: Format | None = None
    ) -> Reply:
        """Encode `document`, which holds `arrays`, by default in the format the caller wants."""
        form = form or reply_format(self.headers.get(b"accept"), self.headers.get(b"content-type"))
        if form is JSON:
            values = sum([array.size for array in arrays if array is not None])
            if values > _INLINE_VALUES:
                parts = await self.offload(partial(self._encode_long_json, document, values))
                return Reply(parts, [_CONTENT_TYPES[form]])
        return Reply(form.encode(document), [_CONTENT_TYPES[form]])

    def meter(self, values: int, containers: int) -> None:
        """Account for Python objects as a pool thread builds them from the body."""
        self._values += values
        limit = self.service.settings.max_list_values
        if self._values > limit:
            raise LimitError(
                f"The body's lists hold more than {limit} values (NDOPS_MAX_LIST_VALUES); send "
                "large tensors as binary data in msgpack."
            )
        self.ticket.check()
        self.ticket.admit_python(values * _VALUE_WORK)
        self.ticket.reserve(values * _VALUE_BYTES + containers * _CONTAINER_BYTES)

    def close(self) -> None:
        if self.ticket.has_job:
            self.ticket.cancel()
        elif self.used_pool and self.stored_bytes > _INLINE_BINARY_BYTES:
            self.service.store.let_go(self.stored)  # They may have been replaced since.
        self.ticket.close()

    def _run_here[Result](self, call: Runnable[Result]) -> Result:
        start = perf_counter()
        result = call.run(self.ticket, True)
        self.compute_seconds = perf_counter() - start
        return result

    def _may_hold_the_loop(self) -> bool:
        """Waking a thread and being woken by it cost 0.1 ms, which a lone caller is spared."""
        is_alone = self.cycle is not None and self.cycle.is_alone
        return is_alone and not self.used_pool and self._seconds_allowed() >= _TIGHT_SECONDS

    def _encode_long_json(self, document: object, values: int) -> list[Buffer]:
        self.ticket.admit_python(values * _VALUE_WORK)
        self.ticket.reserve(values * _JSON_NUMBER_BYTES)
        return JSON.encode(document, lambda *counts: self.ticket.check())

    def _seconds_allowed(self) -> float:
        asked = self.headers.get(b"x-request-timeout", b"inf").decode("latin-1")
        try:
            seconds = float(asked)
        except ValueError:
            seconds = math.nan
        if not seconds > 0:
            raise StatusError(
                422,
                f"X-Request-Timeout is {brief(asked)}, but must be a positive number of seconds.",
            )
        return min(seconds, self.service.settings.timeout)

    def _start_watching(self, outcome: asyncio.Future[Any]) -> None:
        watcher = asyncio.create_task(self._watch(outcome))
        outcome.add_done_callback(lambda _: watcher.cancel())

    async def _watch(self, outcome: asyncio.Future[Any]) -> None:
        """End `outcome` and its job at the deadline, or when the caller leaves."""
        try:
            async with asyncio.timeout(self._deadline - perf_counter()):
                while (await self._receive())["type"] != "http.disconnect":
                    pass
            cause = bodies.caller_left()
        except TimeoutError:
            cause = self._too_late()
        if not outcome.done():
            outcome.set_exception(cause)
            self.ticket.cancel()

    def _too_late(self) -> StatusError:
        return StatusError(
            504,
            f"The call did not finish within its deadline of {self._seconds_allowed():g} seconds "
            "(NDOPS_TIMEOUT, or the X-Request-Timeout header).",
        )
