"""Resizing to any extents, as ONNX's Resize defines it."""

import math
from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ops_core.control import MAX_RANK
from ops_core.declare import Anything, Args, Example, Index, Own, Sample, op
from ops_core.declare.values import Counts, Ints, coded
from ops_core.dtypes import FLOAT64, is_float
from ops_core.errors import InvalidCallError, brief
from ops_core.families import resampling
from ops_core.families.stretches import Coordinates, Filter, Nearest, Rounding, Stretch
from ops_core.kernels.lanes.basic import rint
from ops_core.trace import Tensor, apply, axes_of, full, where

_Mode = Literal["nearest", "linear", "cubic"]
_Policy = Literal["stretch", "not_larger", "not_smaller"]
_Bounded = Annotated[float, Field(ge=-(2.0**31), le=2.0**31)]
_Scales = Annotated[tuple[Annotated[_Bounded, Field(gt=0)], ...], Field(max_length=MAX_RANK)]
_Crop = Annotated[tuple[_Bounded, ...], Field(max_length=2 * MAX_RANK)]


class Resize(Args):
    sizes: Counts | None = Field(None, description="The new extent of each of `axes`.")
    scales: _Scales | None = Field(None, description="In place of `sizes`: floor(extent * scale).")
    axes: Ints | None = Field(None, description="The axes to resize; all of them by default.")
    mode: Annotated[_Mode, coded(_Mode)] = Field("nearest", description="The interpolation.")
    coordinate_transformation_mode: Annotated[Coordinates, coded(Coordinates)] = Field(
        "half_pixel", description="Where an output cell lies in the input."
    )
    nearest_mode: Annotated[Rounding, coded(Rounding)] = Field(
        "round_prefer_floor", description="How that place is rounded in mode nearest."
    )
    cubic_coeff_a: _Bounded = Field(-0.75, description="The cubic filter's slope at distance 1.")
    antialias: bool = Field(False, description="Widen the filter by the factor of a reduction.")
    exclude_outside: bool = Field(
        False, description="Give cells beyond the edge no weight, rather than the edge's value."
    )
    keep_aspect_ratio_policy: Annotated[_Policy, coded(_Policy)] = Field(
        "stretch", description="Whether `sizes` is met exactly, or bounds one common scale."
    )
    roi: _Crop | None = Field(
        None, description="For tf_crop_and_resize: all starts, then all ends, from 0 to 1."
    )
    extrapolation_value: float = Field(0.0, description="What a crop gives outside the input.")


def _as_meant(scale: float) -> Fraction:
    """A float32 is a little off 1/3 or 0.7, enough to round an extent or a place the other way."""
    simple = Fraction(scale).limit_denominator(1000)
    return simple if np.float32(simple) == np.float32(scale) else Fraction(scale)


def _outputs_and_scales(extents: list[int], args: Resize) -> list[tuple[int, float]]:
    if args.sizes is None:
        pairs = zip(extents, map(_as_meant, args.scales or ()), strict=True)
        return [(math.floor(extent * scale), float(scale)) for extent, scale in pairs]
    scales = [size / max(1, extent) for size, extent in zip(args.sizes, extents, strict=True)]
    if args.keep_aspect_ratio_policy == "stretch" or not scales:
        return list(zip(args.sizes, scales, strict=True))
    scale = min(scales) if args.keep_aspect_ratio_policy == "not_larger" else max(scales)
    return [(math.floor(extent * scale + 0.5), scale) for extent in extents]


def _stretches(x: Tensor, args: Resize) -> dict[int, Stretch]:
    axes = axes_of(range(x.ndim) if args.axes is None else args.axes, x.ndim)
    given = [values for values in (args.sizes, args.scales) if values is not None]
    if [len(values) for values in given] != [len(axes)]:
        raise InvalidCallError(
            f"resize has sizes {brief(args.sizes)} and scales {brief(args.scales)}, but takes "
            f"just one of them, with a value for each of its {len(axes)} axes."
        )
    roi = args.roi or (0.0,) * len(axes) + (1.0,) * len(axes)
    if len(roi) != 2 * len(axes):
        raise InvalidCallError(f"roi is {brief(roi)}, but must hold {2 * len(axes)} values.")
    extents, mode = [x.shape[axis] for axis in axes], args.coordinate_transformation_mode
    return {
        axis: Stretch(x.shape[axis], *resized, mode, *roi[place :: len(axes)])
        for place, (axis, resized) in enumerate(
            zip(axes, _outputs_and_scales(extents, args), strict=True)
        )
    }


def _overridden(args: Resize, **inputs: Tensor | None) -> Resize:
    given = {name: x.ints() for name, x in inputs.items() if x is not None and x.size}
    return Resize.parse("resize", args.model_dump() | given, {}) if given else args


def _check_whole_extents(x: Tensor, stretches: dict[int, Stretch]) -> None:
    """ONNX's tests align with the unrounded extent, and ONNX Runtime with the rounded one."""
    for axis, stretch in stretches.items():
        if not math.isclose(x.shape[axis] * stretch.scale, stretch.output, rel_tol=1e-6):
            raise InvalidCallError(
                f"With align_corners, the scale {stretch.scale:g} is ambiguous, since it does not "
                f"give a whole extent from {x.shape[axis]}; give sizes instead."
            )


def _changes(stretch: Stretch) -> bool:
    is_cropped = stretch.coordinates == "tf_crop_and_resize" and stretch[-2:] != (0, 1)
    return stretch.scale != 1 or is_cropped


def _rule(args: Resize) -> Filter | Nearest:
    if args.mode == "nearest":
        return Nearest(args.nearest_mode)
    cubic = args.cubic_coeff_a if args.mode == "cubic" else None
    return Filter(cubic, args.antialias, args.exclude_outside)


@op(
    onnx=["Resize", "Upsample"],
    examples=[Example([[0, 4]], [[0, 1, 3, 4]], sizes=[4], mode="linear")],
    samples=[
        Sample([(2, 7, 20)], sizes=[2, 4, 31], mode=mode, antialias=True)
        for mode in ("cubic", "nearest")
    ],
)
def resize(
    x: Anything, roi: Own | None, scales: Own | None, sizes: Index | None, args: Resize
) -> Tensor:
    """Resample any axes to new extents, by nearest, linear or cubic interpolation.

    The arguments mean what they do in ONNX's Resize. An axis of scale 1 is left as it is, unless
    it is cropped. Interpolated integers are rounded to the nearest value of their dtype. The other
    inputs, unless they are empty, override the arguments of their names.
    """
    args = _overridden(args, roi=roi, scales=scales, sizes=sizes)
    stretches = _stretches(x, args)
    if (
        scales is not None
        and args.scales
        and args.coordinate_transformation_mode == "align_corners"
    ):
        _check_whole_extents(x, stretches)
    shape = [stretches[k].output if k in stretches else size for k, size in enumerate(x.shape)]
    if 0 in shape:
        return full(shape, 0, x.dtype)
    if x.size == 0:
        raise InvalidCallError(
            f"x has the empty shape {brief(x.shape)}, so cannot fill {brief(shape)}."
        )
    steps = {axis: stretch for axis, stretch in stretches.items() if _changes(stretch)}
    y = resampling.resampled(x, steps, _rule(args))
    if is_float(y.dtype) and not is_float(x.dtype):
        y = apply(rint, y)
    is_crop = args.coordinate_transformation_mode == "tf_crop_and_resize"
    for axis, stretch in steps.items() if is_crop else ():
        outside = resampling.lies_outside(stretch).reshape(
            [stretch.output] + [1] * (x.ndim - axis - 1)
        )
        y = where(outside, full((), args.extrapolation_value, FLOAT64).astype(y.dtype), y)
    return y
