"""What the convolution's steps share: raw operands, and the work done as sums are stored."""

from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import Array, Spec
from ops_core.kernels.tiles import Finish
from ops_core.trace import Tensor, compute
from ops_core.trace.epilogues import Epilogue, absorbing

_PLAIN = Epilogue()


def memory_of(x: Tensor) -> Tensor:
    """The whole flat buffer behind a view, for a kernel that follows the strides itself."""
    whole = Tensor(x.view.buffer.whole())
    return whole.reshape([whole.size])


def finished(
    run: Callable[..., object],
    operands: Sequence[Tensor],
    spec: Spec,
    channels: int | None,
    *,
    work: int,
    scratch_bytes: int = 0,
) -> Tensor:
    """`compute` for `run(*operands, finish, out)`, taking in the sums and the clamp that follow."""
    absent = np.empty(0, spec.dtype)

    def run_finished(*arrays: Array, epilogue: Epilogue = _PLAIN) -> None:
        bias = absent if epilogue.bias is None else epilogue.bias
        residual = absent if epilogue.residual is None else epilogue.residual.reshape(-1)
        run(*arrays[:-1], Finish(bias, residual, epilogue.low, epilogue.high), arrays[-1])

    result = compute(run_finished, operands, spec, work=work, scratch_bytes=scratch_bytes)
    return absorbing(result, channels)
