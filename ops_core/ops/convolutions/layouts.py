"""From the callers' formats of images, weights and biases to the family's, with their checks."""

from ops_core.errors import InvalidCallError, brief
from ops_core.families.windows import image_extents, is_channels_last
from ops_core.ops.convolutions.arguments import Window
from ops_core.trace import Tensor


def channels_last(x: Tensor, data_format: str, name: str = "x") -> Tensor:
    image_extents(x, data_format, name)
    return x if is_channels_last(data_format) else x.moveaxis(1, -1)


def delivered(y: Tensor, bias: Tensor | None, data_format: str) -> Tensor:
    """Channels-last images plus the bias, as a view in the caller's format."""
    if bias is not None:
        if bias.size != y.shape[-1] or bias.ndim > 2:
            raise InvalidCallError(
                f"The bias has shape {brief(bias.shape)}, but must be a vector with one value for "
                f"each of the {y.shape[-1]} output channels."
            )
        y = y + bias.reshape([bias.size])
    return y if is_channels_last(data_format) else y.moveaxis(-1, 1)


def taps_first(weights: Tensor, args: Window) -> Tensor:
    """The weights as [*taps, I, O]."""
    rank = len(args.kernel)
    if weights.ndim != rank + 2:
        raise InvalidCallError(
            f"The weights have shape {brief(weights.shape)}, but must have {rank + 2} axes: "
            f"{rank} for the window and two for the channels."
        )
    ordered = weights if args.weights_format == "YXIO" else weights.moveaxis(0, -1)
    ordered = ordered.moveaxis(0, -2) if args.weights_format == "OIYX" else ordered
    taps = ordered.shape[:-2]
    if 0 in taps or any(0 < k != extent for k, extent in zip(args.kernel, taps, strict=True)):
        wanted = f"the kernel {brief(args.kernel)}" if all(taps) else "at least one cell"
        raise InvalidCallError(
            f"In the format {args.weights_format}, weights of shape {brief(weights.shape)} have a "
            f"window of {brief(taps)}, but it must be {wanted}."
        )
    return ordered


def in_groups(weights: Tensor, groups: int) -> Tensor:
    """From [*taps, I, O] to [*taps, I, groups, O / groups]."""
    *others, channels = weights.shape
    if channels % groups:
        raise InvalidCallError(
            f"The weights have {channels} filters, which must be a multiple of groups, {groups}."
        )
    return weights.reshape([*others, groups, channels // groups])


def check_channels(images: Tensor, wanted: int, args: Window, name: str = "x") -> None:
    if images.shape[-1] != wanted:
        raise InvalidCallError(
            f"In the format {args.data_format}, {name} has {images.shape[-1]} channels, but must "
            f"have the {wanted} that the weights take in the format {args.weights_format}."
        )
