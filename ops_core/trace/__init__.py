"""Symbolic tensors. An op is a function on these; what it does is recorded, planned and cached.

Shapes and dtypes are always concrete while tracing, so one function gives an op's checks, its
shape rule, its work, its kernels and, through `gradients`, its derivative.
"""

# `tensor` comes first: its methods and the functions below need each other.
from ops_core.trace.tensor import Tensor, constant, full  # isort: skip
from ops_core.trace.autodiff import detached, differentiable, differentiable_many, gradients
from ops_core.trace.elementwise import apply, where
from ops_core.trace.placement import assemble, concat
from ops_core.trace.routines import compute, compute_many, require
from ops_core.trace.shapes import axes_of, axis_of, broadcast_shape

__all__ = [
    "Tensor",
    "apply",
    "assemble",
    "axes_of",
    "axis_of",
    "broadcast_shape",
    "compute",
    "compute_many",
    "concat",
    "constant",
    "detached",
    "differentiable",
    "differentiable_many",
    "full",
    "gradients",
    "require",
    "where",
]
