"""A plan whose shape depends on a large input is kept, under the few values that it looked at."""

import numpy as np

from ops_core import in_process
from ops_core.trace.guards import Probe
from ops_core.trace.invocation import Invocation
from tests.checks import assert_refused, run


def test_a_plan_serves_other_data_with_the_same_findings(monkeypatch):
    ones = np.ones(1001)
    for last in (3, 5):
        ids = np.minimum(np.arange(1001), last)
        assert run("segment_sum", ones, ids).tolist() == [1] * last + [1001 - last]
    monkeypatch.delattr(Invocation, "_trace")
    assert run("segment_sum", ones, np.full(1001, 3)).tolist() == [0, 0, 0, 1001]
    assert run("segment_sum", ones, np.full(1001, 5)).tolist() == [0] * 5 + [1001]
    ids[7] = 0
    assert_refused("must not decrease", "segment_sum", ones, ids)


def test_a_probe_that_another_thread_adds_meanwhile_is_not_taken_for_a_plan(monkeypatch):
    class Late(dict):
        """Each probe arrives just after it was first looked for."""

        def get(self, key):
            entry = super().get(key)
            if type(entry) is Probe and key not in missed:
                missed.add(key)
                return None
            return entry

    missed = set()
    monkeypatch.setattr(in_process, "_shortcuts", Late())
    for _ in range(3):
        assert run("segment_sum", np.ones(1001), np.full(1001, 1)).tolist() == [0, 1001]
    assert missed
