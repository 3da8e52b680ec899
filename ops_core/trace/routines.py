"""Steps that are written by hand: a tuned kernel, or a NumPy, BLAS or LAPACK routine."""

from collections.abc import Callable, Sequence

from ops_core.dtypes import Array, Shape, Spec
from ops_core.errors import InvalidCallError
from ops_core.trace import recording
from ops_core.trace.autodiff import differentiable_many, no_derivative
from ops_core.trace.nodes import Routine, Slicewise
from ops_core.trace.tensor import Tensor


def compute_many(
    run: Callable[..., object],
    operands: Sequence[Tensor],
    specs: Sequence[Spec],
    *,
    work: int,
    scratch_bytes: int = 0,
    overwrites: tuple[int, ...] = (),
    strided: bool = False,
    launches_only: bool = False,
) -> list[Tensor]:
    """The results that `run(*operand arrays, *result arrays)` will fill.

    Operands are C-order unless `strided`, and must not be written. `run` is skipped if every
    result is empty; it may raise `InvalidCallError`, and several threads may be in it at once.
    `work` counts elementary operations, and `scratch_bytes` what `run` allocates itself. The first
    result may be the very memory of an operand whose place is in `overwrites`. Give the results
    a derivative with `differentiable`.

    `launches_only` promises that `run` only reshapes arrays, takes scratch from `memory.empty`
    and launches kernels, the same ones whatever the arrays hold and wherever they lie. Such
    steps are recorded and replayed without Python.
    """
    views = [(operand if strided else operand.dense()).view for operand in operands]
    node = Routine(run, views, specs, work, scratch_bytes, overwrites, launches_only)
    results = [Tensor(buffer.whole()) for buffer in node.results]
    return differentiable_many(results, operands, no_derivative)


def compute(
    run: Callable[..., object],
    operands: Sequence[Tensor],
    spec: Spec,
    *,
    work: int,
    scratch_bytes: int = 0,
    overwrites: tuple[int, ...] = (),
    strided: bool = False,
    launches_only: bool = False,
) -> Tensor:
    """`compute_many` for one result."""
    return compute_many(
        run,
        operands,
        [spec],
        work=work,
        scratch_bytes=scratch_bytes,
        overwrites=overwrites,
        strided=strided,
        launches_only=launches_only,
    )[0]


def slicewise(
    results: list[Tensor],
    shape: Shape,
    axes: Sequence[int],
    again: Callable[[list[Tensor], Shape], list[Tensor]],
) -> list[Tensor]:
    """Mark the routine that gives `results` as one that takes each slice over `axes` apart.

    Its operands broadcast to `shape`. `again(operands, axes)` makes the same for a part of them.
    """

    def routine_of(made: list[Tensor]) -> Routine:
        node = made[0].view.buffer.node
        assert isinstance(node, Routine)
        return node

    routine = routine_of(results)
    routine.slicewise = Slicewise(
        [Tensor(view).broadcast_to(shape).view for view in routine.operands],
        tuple(axes),
        lambda views, over: routine_of(again([Tensor(view) for view in views], over)),
    )
    return results


def require(condition: Tensor, message: str) -> None:
    """Refuse the call unless the bool tensor is true throughout.

    This is for meaning, not for safety: a kernel checks its own indices.
    """

    def run(holds: Array) -> None:
        if not holds:
            raise InvalidCallError(message)

    recording.current_trace().checks.append(Routine(run, [condition.all().view], [], work=1))
