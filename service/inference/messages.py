"""An inference request as arrays, and arrays as its response."""

from collections.abc import Sequence, Set
from typing import Any

from ndops import wire
from ndops.formats import JSON, bytes_of
from ops_core.dtypes import NAMES, Array
from ops_core.errors import InvalidCallError, LimitError, brief
from ops_core.wording import placed
from service.exchange import Exchange
from service.inference.framing import HEADER_LENGTH
from service.problems import Reply

Json = dict[str, Any]

# From our names for dtypes to the protocol's.
DATATYPES = {
    name: name.upper().replace("BFLOAT", "BF").replace("FLOAT", "FP") for name in NAMES.values()
}
_DTYPE_NAMES = {datatype: name for name, datatype in DATATYPES.items()}

# KServe's client repeats the path's model in the body.
_REQUEST_FIELDS = frozenset(
    {"id", "inputs", "outputs", "parameters", "model_name", "model_version"}
)
_INPUT_FIELDS = frozenset({"name", "datatype", "shape", "data", "parameters"})
_OUTPUT_FIELDS = frozenset({"name", "parameters"})
_INPUT_PARAMETERS = frozenset({"binary_data_size", "content_type"})
_OUTPUT_PARAMETERS = frozenset({"binary_data", "content_type"})
# Hints for other servers' schedulers and codecs, which change no result.
_HINTS = frozenset(
    {"priority", "timeout", "sequence_id", "sequence_start", "sequence_end", "content_type"}
)


class Request:
    def __init__(self, exchange: Exchange, header: Any, binary: memoryview) -> None:
        wire.check_fields(header, _REQUEST_FIELDS, "The request")
        self._exchange, self._unread = exchange, binary
        self.id = _field(header, "id", str)
        parameters = _field(header, "parameters", dict) or {}
        self._all_binary = bool(_field(parameters, "binary_data_output", bool))
        self.arguments = {
            name: value
            for name, value in parameters.items()
            if name not in _HINTS and name != "binary_data_output"
        }
        self.inputs: dict[str, Array] = {}
        for name, entry in self._entries(header, "inputs", _INPUT_FIELDS).items():
            try:
                self.inputs[name] = self._tensor(entry)
            except InvalidCallError as error:
                raise InvalidCallError(placed(f"the input {brief(name)}", error)) from None
        if self._unread:
            raise InvalidCallError(
                f"The body has {len(self._unread)} bytes more than its header and the inputs' "
                "binary_data_size add up to."
            )
        # Whether each requested output is binary. Empty means all of the model's outputs.
        self.outputs: dict[str, bool] = {}
        for name, entry in self._entries(header, "outputs", _OUTPUT_FIELDS).items():
            is_binary = _field(_parameters(entry, _OUTPUT_PARAMETERS), "binary_data", bool)
            self.outputs[name] = self._all_binary if is_binary is None else is_binary

    async def respond(self, model: Json, names: Sequence[str], arrays: Sequence[Array]) -> Reply:
        """`model` holds the fields that name the model."""
        results = dict(zip(names, arrays, strict=True))
        outputs, listed, binary = [], [], []
        for name in self.outputs or names:
            if name not in results:
                raise InvalidCallError(
                    f"The model has no output {brief(name)}; it gives {brief(list(names))}."
                )
            array = results[name]
            output = {"name": name, "datatype": DATATYPES[NAMES[array.dtype]], "shape": array.shape}
            if self.outputs.get(name, self._all_binary):
                outputs.append({**output, "parameters": {"binary_data_size": array.nbytes}})
                binary.append(bytes_of(array))
            else:
                outputs.append({**output, "data": array})
                listed.append(array)
        document = {**model, "outputs": outputs}
        if self.id is not None:
            document["id"] = self.id
        header = await self._exchange.reply(document, listed, JSON)
        if not binary:
            return header
        headers = [
            (b"content-type", b"application/octet-stream"),
            (HEADER_LENGTH, b"%d" % sum(map(len, header.parts))),
        ]
        return Reply([*header.parts, *binary], headers)

    def _entries(self, header: Json, field: str, fields: Set[str]) -> dict[str, Json]:
        listed, limit = (
            _field(header, field, list) or [],
            self._exchange.service.settings.max_inputs,
        )
        if len(listed) > limit:
            raise LimitError(
                f"{field} has {len(listed)} tensors, above the limit of {limit} (NDOPS_MAX_INPUTS)."
            )
        entries: dict[str, Json] = {}
        for entry in listed:
            wire.check_fields(entry, fields, f"An entry of {field}")
            name = _field(entry, "name", str)
            if name is None:
                raise InvalidCallError(f"An entry of {field} has no name.")
            if name in entries:
                raise InvalidCallError(f"{field} has the name {brief(name)} twice.")
            entries[name] = entry
        return entries

    def _tensor(self, entry: Json) -> Array:
        datatype, data = _field(entry, "datatype", str), entry.get("data")
        if datatype not in _DTYPE_NAMES:
            raise InvalidCallError(
                f"The datatype is {brief(datatype) if datatype else 'missing'}, but must be one of "
                f"{', '.join(_DTYPE_NAMES)}."
            )
        size = _field(_parameters(entry, _INPUT_PARAMETERS), "binary_data_size", int)
        if size or (size == 0 and data is None):
            if data is not None:
                raise InvalidCallError("There are both data and binary_data_size; give one.")
            if not 0 <= size <= len(self._unread):
                raise InvalidCallError(
                    f"binary_data_size is {brief(size)}, but {len(self._unread)} bytes are left "
                    "after the Inference-Header-Content-Length and the inputs before it."
                )
            data, self._unread = self._unread[:size], self._unread[size:]
        elif data is None:
            raise InvalidCallError("There is neither data nor binary_data_size.")
        array: Array = wire.read_tensor(
            {"dtype": _DTYPE_NAMES[datatype], "shape": entry.get("shape"), "data": data}
        )
        if not array.flags.aligned:
            self._exchange.ticket.reserve(array.nbytes)  # For the copy that the core will make.
        return array


def _field(owner: Json, name: str, kind: type) -> Any:
    """None if it is absent."""
    value = owner.get(name)
    if value is not None and type(value) is not kind:
        wanted = "an integer" if kind is int else wire.kind_of(kind())
        raise InvalidCallError(f"The field {name} must be {wanted}, not {wire.kind_of(value)}.")
    return value


def _parameters(entry: Json, known: Set[str]) -> Json:
    """Others, such as Triton's for shared memory and classification, would change the meaning."""
    parameters: Json = _field(entry, "parameters", dict) or {}
    wire.check_fields(parameters, known, "A tensor's map of parameters")
    return parameters
