"""`Op`: one declaration, from which everything else about an op derives."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from ops_core import dtypes
from ops_core.declare.arguments import Args
from ops_core.declare.examples import Example, Sample
from ops_core.declare.outputs import Known, Output, listed_outputs
from ops_core.declare.roles import Input, inputs_of
from ops_core.dtypes import FLOAT32, NAMES, DType, is_float, promote, widened
from ops_core.errors import InvalidCallError, brief, nearest
from ops_core.trace import Tensor

# For each tensor of a call, the place of its input in the declaration.
Layout = tuple[int, ...]
Names = str | Sequence[str]
MAX_INPUTS = 4096


class Details(TypedDict, total=False):
    name: str  # ND4J's, where it is not the function's
    family: str  # where it is not the name of the module or package under `ops`
    java: Names  # class names
    synonyms: Names
    onnx: Names
    tensorflow: Names
    legacy: tuple[str, int]  # op_type and op_num, for an op that is not CUSTOM
    outputs: Sequence[str | Output]
    in_place: bool
    differentiable: bool
    widen: bool  # compute 16-bit floats as float32, so that only the outputs are rounded
    layout: Callable[[int, Any], Sequence[int]]  # from the count of inputs and the arguments
    examples: Sequence[Example]
    samples: Sequence[Sample]


class Op:
    """`function` takes one value an input (a tensor, a list of them, or None), then the arguments.

    It gives a tensor or a sequence of them, in which None is an absent output.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: tuple[Input, ...],
        args_model: type[Args],
        *,
        doc: str,
        module: str,
        details: Details,
    ) -> None:
        self.function, self.inputs, self.args_model = function, inputs, args_model
        self.name = details["name"]
        self.doc = inspect.cleandoc(doc)
        self.summary = self.doc.split("\n\n")[0].replace("\n", " ")
        self.family = details.get("family") or module.split(".")[2]
        self.java = _names(details.get("java", ()))
        self.synonyms = _names(details.get("synonyms", ()))
        self.aliases = tuple(dict.fromkeys(n for n in self.java + self.synonyms if n != self.name))
        self.onnx = _names(details.get("onnx", ()))
        self.tensorflow = _names(details.get("tensorflow", ()))
        self.legacy = details.get("legacy")
        self.outputs = tuple(
            Output(output) if isinstance(output, str) else output
            for output in details.get("outputs", ["output"])
        )
        self.in_place = details.get("in_place", False)
        self.differentiable = details.get("differentiable", self._has_float_path())
        self.widen = details.get("widen", False)
        self.examples = tuple(details.get("examples", ()))
        self.samples = tuple(details.get("samples", ()))
        self.forward: Op | None = None  # the op that this one is the backward pass of
        self._layout = details.get("layout")
        declared.append(self)

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __call__(self, *inputs: Tensor | None, **args: Any) -> Any:
        """The op as a step of another: gives its tensor, or a list if it declares several."""
        parsed = self.args_model.parse(self.name, args, {})
        tensors, layout = self.arrange(inputs, parsed)
        outputs = [tensor for _, tensor in self.apply(tensors, layout, parsed)]
        return outputs if len(self.outputs) > 1 or self.outputs[0].variadic else outputs[0]

    def arrange(self, given: Any, args: Args) -> tuple[list[Any], Layout]:
        """The inputs that are present, from a list or a map by name, and their layout."""
        if isinstance(given, Mapping):
            placed = self._by_name(given)
        elif isinstance(given, list | tuple):
            placed = self._by_position(given, args)
        else:
            raise InvalidCallError("inputs must be a list, or a map by input name.", ("inputs",))
        placed = [(place, item) for place, item in placed if item is not None]
        if len(placed) > MAX_INPUTS:
            raise InvalidCallError(f"A call takes at most {MAX_INPUTS} inputs.", ("inputs",))
        layout = tuple(place for place, _ in placed)
        for place, spec in enumerate(self.inputs):
            if not spec.optional and place not in layout:
                raise self._input_error(f"its input {spec.name} is missing")
        return [item for _, item in placed], layout

    def known(self, given: Sequence[DType], layout: Layout, args: Args) -> Known:
        """Check the inputs' dtypes, and promote those of the operands."""
        by_name: dict[str, list[DType]] = {spec.name: [] for spec in self.inputs}
        specs = [self.inputs[place] for place in layout]
        for spec, dtype in zip(specs, given, strict=True):
            by_name[spec.name].append(dtype)
        operands = [dtype for spec, dtype in zip(specs, given, strict=True) if spec.role.promoted]
        common = promote(*operands) if operands else FLOAT32
        for place, spec in enumerate(specs):
            dtype = common if spec.role.promoted else given[place]
            if dtype not in spec.role.dtypes:
                raise InvalidCallError(
                    f"The input {spec.name} of {self.name} is {NAMES[given[place]]}, but must be "
                    f"one of {dtypes.listed(spec.role.dtypes)}.",
                    ("inputs", place),
                )
        if not is_float(common) and any(spec.role.makes_float for spec in specs):
            common = FLOAT32
        return Known(args, common, by_name)

    def apply(
        self, tensors: Sequence[Tensor], layout: Layout, args: Args
    ) -> list[tuple[str, Tensor]]:
        """Trace the op, and give its outputs with their names."""
        known = self.known([tensor.dtype for tensor in tensors], layout, args)
        working = widened(known.common) if self.widen else known.common
        groups: list[list[Tensor]] = [[] for _ in self.inputs]
        for place, x in zip(layout, tensors, strict=True):
            spec = self.inputs[place]
            groups[place].append(
                x.astype(working) if spec.role.promoted else spec.role.convert(spec.name, x)
            )
        values = [
            group if spec.variadic and group else group[0] if group else None
            for spec, group in zip(self.inputs, groups, strict=True)
        ]
        results = present(self.function(*values, args))
        listed = listed_outputs(self.outputs, known, len(results))
        if self.outputs[0].is_guess:
            return [(name, y) for (name, _), y in zip(listed, results, strict=True)]
        return [(name, y.astype(dtype)) for (name, dtype), y in zip(listed, results, strict=True)]

    def _by_name(self, given: Mapping[Any, Any]) -> list[tuple[int, Any]]:
        names = [spec.name for spec in self.inputs]
        for name in given:
            if name not in names:
                offer = nearest(str(name), names)
                raise self._input_error(f"it has no input {brief(name)}{offer}")
        placed: list[tuple[int, Any]] = []
        for place, spec in enumerate(self.inputs):
            item: Any = given.get(spec.name)
            is_group = spec.variadic and type(item) in (list, tuple)  # a Spec is no group
            placed.extend((place, each) for each in (item if is_group else [item]))
        return placed

    def _by_position(self, given: Sequence[Any], args: Args) -> list[tuple[int, Any]]:
        """Optional inputs are filled from the left, unless a variadic one takes the surplus."""
        if self._layout:
            return list(zip(self._layout(len(given), args), given, strict=True))
        spare = len(given) - sum(not spec.optional for spec in self.inputs)
        has_variadic = any(spec.variadic for spec in self.inputs)
        places: list[int] = []
        for place, spec in enumerate(self.inputs):
            room = spare if spec.variadic else int(spec.optional and not has_variadic)
            extra = max(0, min(room, spare))
            places += [place] * (extra + (not spec.optional))
            spare -= extra
        if spare > 0 and any(item is not None for item in given[len(places) :]):
            are_values = all(type(item) in (int, float) for item in given)
            hint = "; one tensor's values go in a list of their own" if are_values else ""
            raise self._input_error(f"{len(given)} were given{hint}")
        return list(zip(places, given, strict=False))

    def _input_error(self, cause: str) -> InvalidCallError:
        names = [s.name + "..." * s.variadic + " (optional)" * s.optional for s in self.inputs]
        takes = f"the inputs {', '.join(names)}" if names else "no inputs"
        return InvalidCallError(f"{self.name} takes {takes}, but {cause}.", ("inputs",))

    def _has_float_path(self) -> bool:
        takes_floats = any(
            spec.role.converted_to is None and FLOAT32 in spec.role.dtypes for spec in self.inputs
        )
        gives_floats = any(
            output.dtype is None or callable(output.dtype) or is_float(output.dtype)
            for output in self.outputs
        )
        return takes_floats and gives_floats and not self.name.endswith(("_bp", "_grad"))


declared: list[Op] = []


def present(nested: Any) -> list[Tensor]:
    """The tensors in nested sequences, in order, without the absent ones."""
    if isinstance(nested, list | tuple):
        return [tensor for item in nested for tensor in present(item)]
    return [] if nested is None else [nested]


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def named_after(function: Callable[..., Any], details: Details) -> Details:
    return {"name": function.__name__.rstrip("_"), **details}


def op(**details: Unpack[Details]) -> Callable[[Callable[..., Any]], Op]:
    """Declare an op from a function whose annotations give its inputs and, last, its `args`.

    The docstring's first paragraph is the summary; the rest gives formula and edge behaviour.
    """

    def declare(function: Callable[..., Any]) -> Op:
        args_model = inspect.get_annotations(function).get("args")
        return Op(
            function if args_model else lambda *values: function(*values[:-1]),
            inputs_of(function),
            args_model or Args,
            doc=function.__doc__ or "",
            module=function.__module__,
            details=named_after(function, details),
        )

    return declare
