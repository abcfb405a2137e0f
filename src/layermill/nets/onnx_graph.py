"""An ONNX graph, and its encoding as the protocol buffer that onnxruntime reads.

The ``onnx`` package would encode it too, but takes half a second to import, which is longer than a small
image takes to map. The field numbers below are those of ``onnx.proto``.
"""

import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_IR_VERSION = 9
_OPSETS = {"": 20, "com.microsoft": 1}  # 20 is the first with Gelu
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
# The wire types of protocol buffers.
_VARINT, _BYTES, _FLOAT = 0, 2, 5


@dataclass
class Node:
    """One operator, with the names of the tensors that it reads and writes."""

    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""


@dataclass
class Graph:
    """Operators in the order in which they can run.

    Attributes
    ----------
    inputs : dict of ndarray
        An example of each input, which gives its type and number of axes. Their lengths are free.
    outputs : list of str
        The tensors that a run returns.
    nodes : list of Node
        The operators.
    constants : dict of ndarray
        The weights and other fixed tensors.
    """

    inputs: dict[str, np.ndarray] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def constant(self, array: np.ndarray) -> str:
        """Add a fixed tensor, and return its name."""
        name = f"constant{len(self.constants)}"
        self.constants[name] = array
        return name

    def encoded(self) -> bytes:
        """Return the graph as a ModelProto."""
        used = {name for node in self.nodes for name in node.inputs}
        graph = _message(
            (1, [_node(node) for node in self.nodes]),
            (2, "network"),
            (5, [_tensor(name, array) for name, array in self.constants.items() if name in used]),
            (11, [_input(name, example) for name, example in self.inputs.items()]),
            (12, [_message((1, name)) for name in self.outputs]),
        )
        opsets = [_message((1, domain), (2, version)) for domain, version in _OPSETS.items()]
        return _message((1, _IR_VERSION), (7, graph), (8, opsets))


def element_type(dtype: DTypeLike) -> int:
    """Return ONNX's number for a data type."""
    return _ELEMENT_TYPES[np.dtype(dtype).name]


def _node(node: Node) -> bytes:
    attributes = [_attribute(name, value) for name, value in node.attributes.items()]
    return _message(
        (1, node.inputs), (2, node.outputs), (4, node.operator), (5, attributes), (7, node.domain)
    )


def _attribute(name: str, value: float | int | str | list[int]) -> bytes:
    value_field, kind = {float: (2, 1), int: (3, 2), str: (4, 3), list: (8, 7)}[type(value)]
    return _message((1, name), (value_field, value), (20, kind))


def _tensor(name: str, array: np.ndarray) -> bytes:
    return _message((1, list(array.shape)), (2, element_type(array.dtype)), (8, name), (9, array.tobytes()))


def _input(name: str, example: np.ndarray) -> bytes:
    shape = _message((1, [b""] * example.ndim))
    tensor_type = _message((1, element_type(example.dtype)), (2, shape))
    return _message((1, name), (2, _message((1, tensor_type))))


def _message(*fields: tuple[int, Any]) -> bytes:
    """Encode pairs of a field's number and its value. A list repeats the field."""
    parts = []
    for number, values in fields:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, float):
                parts += [_varint(number << 3 | _FLOAT), struct.pack("<f", value)]
            elif isinstance(value, str | bytes):
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | _BYTES), _varint(len(data)), data]
            else:
                parts += [_varint(number << 3 | _VARINT), _varint(int(value))]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    """Encode an integer seven bits at a time, the lowest first. A negative one wraps round 64 bits."""
    number %= 2**64
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])
