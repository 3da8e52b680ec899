"""What every op gets from its declaration. Select one with `-k "[relu6]"`."""

import json

import numpy as np
import pytest

import ops_core
from ops_core.calls import bind, infer
from ops_core.catalogue import all_ops, find
from ops_core.declare.descriptor import describe
from ops_core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Spec, is_float
from ops_core.kernels import kernel, pool
from ops_core.samples import example_calls, sample_calls
from ops_core.trace.invocation import Invocation
from ops_core.trace.plan_cache import PlanCache
from tests.checks import assert_close, assert_gradients_match_differences


def ops_where(condition):
    return pytest.mark.parametrize("op", [*filter(condition, all_ops())], ids=lambda op: op.name)


every_op = pytest.mark.parametrize("op", all_ops(), ids=lambda op: op.name)


def calls_of(op):
    return sample_calls(op) + example_calls(op)


def copies(inputs):
    return [None if x is None else x.copy() for x in inputs]


def assert_identical(outputs, expected):
    assert [(y.dtype, y.shape, y.tobytes()) for y in outputs] == [
        (y.dtype, y.shape, y.tobytes()) for y in expected
    ]


@every_op
def test_descriptor_is_complete(op):
    descriptor = json.loads(json.dumps(describe(op), allow_nan=False))
    assert descriptor["summary"].endswith(".")
    assert descriptor["examples"]
    assert all(arg["doc"] for arg in descriptor["args"])
    assert find(op.name) is op
    owners = [other for other in all_ops() if set(other.java) & set(op.java)]
    assert owners in ([], [op])


@every_op
def test_examples_are_true(op):
    for example in op.examples:
        outputs = ops_core.execute(op.name, example.inputs, args=example.args)
        for output, stated in zip(outputs, example.outputs, strict=True):
            assert output.shape == np.shape(stated)
            np.testing.assert_allclose(
                output.astype(FLOAT64), np.asarray(stated, FLOAT64), 1e-6, 1e-9
            )


@every_op
def test_inference_agrees_with_the_outputs(op):
    for inputs, args in calls_of(op):
        call = bind(op, inputs, args)
        outputs = call.run()
        actual = [(n, y.dtype, y.shape) for n, y in zip(call.output_names, outputs, strict=True)]
        assert infer(op, inputs, args) == actual
        specs = [None if x is None else Spec(x.dtype, x.shape) for x in inputs]
        dtypes = [None if x is None else x.dtype for x in inputs]
        unshaped = [(name, dtype, None) for name, dtype, _ in actual]
        if op.outputs[-1].variadic and not op.outputs[-1].count:
            unshaped = unshaped[: len(op.outputs)]
        assert infer(op, dtypes, args) == (unshaped if inputs else actual)
        assert infer(op, specs, args) in (actual, unshaped)


@every_op
def test_inputs_are_left_untouched(op):
    for inputs, args in calls_of(op):
        given = copies(inputs)
        outputs = ops_core.execute(op.name, given, args=args)
        arrays = [x for x in given if x is not None]
        assert_identical(arrays, [x for x in inputs if x is not None])
        assert not any(np.shares_memory(x, y) for x in arrays for y in outputs)
        assert all(y.flags.c_contiguous and y.flags.writeable for y in outputs)


@every_op
def test_a_replayed_plan_gives_the_same(op, monkeypatch):
    for inputs, args in calls_of(op):
        outputs = bind(op, inputs, args).run()
        upstream = [y if is_float(y.dtype) else None for y in outputs]
        for grads in [None, upstream] if op.differentiable and sample_calls(op) else [None]:
            monkeypatch.setattr(Invocation, "plans", PlanCache())
            call = bind(op, inputs, args, output_grads=grads)
            first, *later = ([y for y in call.run() if y is not None] for _ in range(3))
            for replayed in later:
                assert_identical(replayed, first)


@every_op
def test_in_place_equals_out_of_place(op):
    for inputs, args in calls_of(op):
        expected = ops_core.execute(op.name, inputs, args=args)
        assert_identical(bind(op, copies(inputs), args).run(donate=True), expected)
        for place, x in enumerate(inputs):
            if x is not None and (x.dtype, x.shape) == (expected[0].dtype, expected[0].shape):
                given = copies(inputs)
                out = [given[place]] + [None] * (len(expected) - 1)
                outputs = ops_core.execute(op.name, given, args=args, out=out)
                assert outputs[0] is given[place]
                assert_identical(outputs, expected)


@every_op
def test_results_do_not_depend_on_the_threads(op, monkeypatch):
    threads = pool.thread_count()
    try:
        for inputs, args in sample_calls(op):
            pool.set_thread_count(1)
            expected = ops_core.execute(op.name, inputs, args=args)
            pool.set_thread_count(3)
            with monkeypatch.context() as patch:
                patch.setattr(Invocation, "plans", PlanCache())
                patch.setattr(kernel, "WORTH_SHARING", 1)
                patch.setattr(kernel, "_LONGEST_SLICE_COST", 1)
                for _ in ("in steps", "replayed"):
                    assert_identical(bind(op, inputs, args).run(), expected)
    finally:
        pool.set_thread_count(threads)


@every_op
def test_narrower_floats_agree_with_float64(op):
    calls = sample_calls(op) or example_calls(op)
    for dtype, chosen in ((FLOAT32, calls), (FLOAT16, calls[:1]), (BFLOAT16, calls[:1])):
        for call in chosen:
            inputs = call.astype(dtype).inputs
            rounded = [
                x if x is None else x.astype(own.dtype)
                for x, own in zip(inputs, call.inputs, strict=True)
            ]
            outputs = ops_core.execute(op.name, inputs, args=call.args)
            expected = ops_core.execute(op.name, rounded, args=call.args)
            for output, wide in zip(outputs, expected, strict=True):
                assert is_float(output.dtype) == is_float(wide.dtype)
                assert_close(output, wide, slack=2)


@ops_where(lambda op: op.differentiable)
def test_gradients_match_finite_differences(op):
    for inputs, args in sample_calls(op) or example_calls(op):
        assert_gradients_match_differences(op.name, inputs, args)
