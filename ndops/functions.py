"""Ops as functions with a signature and help, made from their descriptors."""

import keyword
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from itertools import takewhile
from typing import Any

from ndops import values
from ops_core.errors import InvalidCallError, brief

Json = dict[str, Any]


def _python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _spread(given: Any) -> Sequence[Any]:
    return given if values.is_list_of_tensors(given) else [given]


class OpFunction:
    """How a Python call maps to one op's inputs, arguments and outputs."""

    def __init__(self, descriptor: Json) -> None:
        self._descriptor = descriptor
        self.name: str = descriptor["name"]
        self._arguments = {_python_name(arg["name"]): arg for arg in descriptor["args"]}
        self._is_variadic = any(spec["variadic"] for spec in descriptor["inputs"])
        self._inputs: dict[str, Json] = {}
        for spec in descriptor["inputs"]:
            name = _python_name(spec["name"])
            self._inputs[f"{name}_tensor" if name in self._arguments else name] = spec

    @property
    def leading_inputs(self) -> list[str]:
        """The names of those whose position is fixed."""
        fixed = takewhile(lambda spec: not spec["variadic"], self._inputs.values())
        return [spec["name"] for spec in fixed]

    def call(self, positional: Sequence[Any], named: Json) -> tuple[list[Any], Json]:
        """The inputs and the arguments. What else is wrong with them is the server's to say."""
        inputs, args = {}, {}
        for name, value in named.items():
            if name in self._inputs:
                inputs[name] = value
            else:
                args[self._arguments[name]["name"] if name in self._arguments else name] = value
        if self._is_variadic:  # As in `np.concatenate([a, b])`.
            positional = [x for given in positional for x in _spread(given)]
        placed = self.placed(positional, inputs)
        return [values.stacked(x) if values.is_list_of_tensors(x) else x for x in placed], args

    def placed(self, positional: Sequence[Any], named: Json) -> list[Any]:
        """Inputs given by position and by name, as one list."""
        inputs, remaining = list(positional), dict(named)
        follows_variadic = False
        for place, (python_name, spec) in enumerate(self._inputs.items()):
            follows_variadic |= spec["variadic"]
            name = python_name if python_name in remaining else spec["name"]
            if name not in remaining or spec["variadic"]:
                continue
            if place < len(positional) and not follows_variadic:
                raise InvalidCallError(f"The input {name} of {self.name} is given twice.")
            inputs += [None] * (place - len(inputs))
            inputs.append(remaining.pop(name))
        if remaining:
            names = [spec["name"] for spec in self._inputs.values() if not spec["variadic"]]
            raise InvalidCallError(
                f"{self.name} takes no input by the name {brief(next(iter(remaining)))}; give it "
                f"by position, or use one of {brief(names)}."
            )
        return inputs

    def result(self, outputs: list[Any]) -> Any:
        """One array, or a list where the op gives several or a varying number."""
        is_variadic = any(output["variadic"] for output in self._descriptor["outputs"])
        return outputs if is_variadic or len(outputs) != 1 else outputs[0]

    def document(self, function: Callable[..., Any]) -> None:
        function.__name__ = function.__qualname__ = self.name
        function.__doc__ = help_text(self._descriptor)
        vars(function)["__signature__"] = self._signature()

    def _signature(self) -> Signature:
        parameters = []
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        default: Any = Parameter.empty
        for name, spec in self._inputs.items():
            if spec["variadic"] and kind != Parameter.KEYWORD_ONLY:
                parameters.append(Parameter(name, Parameter.VAR_POSITIONAL))
                kind = Parameter.KEYWORD_ONLY
                continue
            default = None if spec["optional"] else default
            parameters.append(Parameter(name, kind, default=default))
        for name, arg in self._arguments.items():
            default = Parameter.empty if arg["required"] else arg["default"]
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        return Signature(parameters)


def help_text(descriptor: Json) -> str:
    summary, doc = descriptor["summary"], descriptor["doc"]
    lines = [doc if doc.startswith(summary) else f"{summary}\n\n{doc}".strip()]
    for field in ("inputs", "outputs"):
        lines += ["", f"{field.title()}:", *map(_tensor_line, descriptor[field])]
    if descriptor["args"]:
        lines += ["", "Arguments:", *map(_argument_line, descriptor["args"])]
    return "\n".join(lines)


def _tensor_line(spec: Json) -> str:
    notes = "".join(f" ({note})" for note in ("optional", "variadic") if spec[note])
    return f"  {spec['name']}{notes}: {', '.join(spec['dtypes'])}"


def _argument_line(arg: Json) -> str:
    notes = [arg["type"], "required" if arg["required"] else f"default {arg['default']}"]
    if arg["slot"]:
        notes.append(arg["slot"])
    return f"  {arg['name']} ({', '.join(notes)}): {arg['doc']}"


class Ops:
    """`ops.relu6` or `ops["relu6"]`, under any of the op's names."""

    def __init__(
        self, make: Callable[[str], Callable[..., Any]], names: Callable[[], list[str]] = list
    ) -> None:
        self._make, self._names = make, names
        self._made: dict[str, Callable[..., Any]] = {}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except LookupError as error:
            raise AttributeError(str(error)) from None

    def __dir__(self) -> list[str]:
        return self._names()
