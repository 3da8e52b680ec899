"""A lone caller's short runs stay on the event loop, and nobody else's do."""

from types import SimpleNamespace

import numpy as np

from ndops import wire
from ndops.formats import MSGPACK
from service.quick_plans import QuickPlans
from service.transport.lone_caller import LoneCaller
from tests.service.waiting import wait_for


def test_a_plan_is_quick_only_while_its_last_run_was():
    plans, plan, vast = QuickPlans(), SimpleNamespace(work=2**25), SimpleNamespace(work=2**40)
    assert plan not in plans
    plans.note(plan, 0.001)
    plans.note(vast, 0.001)
    assert (plan in plans, vast in plans) == (True, False)
    plans.note(plan, 0.1)
    assert plan not in plans


def test_a_lone_caller_skips_the_pool_unless_its_deadline_is_near(live_http):
    x = np.full(600_000, 9, np.float32)
    headers = {"content-type": MSGPACK.media_type}
    live_http.put(
        "/tensors/lone", content=b"".join(MSGPACK.encode(wire.write_tensor(x))), headers=headers
    )
    body = b"".join(MSGPACK.encode({"inputs": [{"ref": "lone"}]}))

    def was_queued(more_headers):
        reply = live_http.post("/ops/relu6", content=body, headers=headers | more_headers)
        assert x.clip(0, 6).tobytes() in reply.content
        return not reply.headers["server-timing"].startswith("queue;dur=0,")

    wait_for(lambda: not was_queued({}))
    assert was_queued({"x-request-timeout": "0.9"})


def test_a_caller_is_alone_until_another_comes_between_its_requests():
    lone, seen = LoneCaller(), []
    for connection in (7, 7, 7, 8, 7, 7):
        lone.note_request(connection)
        seen.append(lone.connection)
    assert seen == [0, 7, 7, 0, 0, 7]
