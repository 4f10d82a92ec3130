"""A graph as the bytes of an .onnx file.

Importing the `onnx` package takes about a second, longer than all the rest of `estimate`. So the few messages
that we need are written here, in protobuf's wire format. The tests give the result to that package's checker.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from posebox.engines.onnx.graph import MICROSOFT, Axes, Graph, Op

OPSET, IR_VERSION = 17, 8  # old enough for most runtimes

# The numbers of the fields that we write, from onnx.proto
_MODEL = {"ir_version": 1, "producer_name": 2, "graph": 7, "opset_import": 8}
_OPSET = {"domain": 1, "version": 2}
_GRAPH = {"node": 1, "name": 2, "initializer": 5, "input": 11, "output": 12}
_NODE = {"input": 1, "output": 2, "op_type": 4, "attribute": 5, "domain": 7}
_ATTRIBUTE = {"name": 1, "f": 2, "i": 3, "ints": 8, "type": 20}
_TENSOR = {"dims": 1, "data_type": 2, "name": 8, "raw_data": 9}
_VALUE_INFO = {"name": 1, "type": 2}
_TYPE = {"tensor_type": 1}
_TENSOR_TYPE = {"elem_type": 1, "shape": 2}
_SHAPE = {"dim": 1}
_DIMENSION = {"dim_value": 1, "dim_param": 2}
_DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_FLOAT, _INT, _INTS = 1, 2, 7  # the types of attribute


def _varint(number: int) -> bytes:
    """Seven bits a byte, the lowest first. A negative number is written as its 64-bit complement."""
    number %= 2**64
    encoded = bytearray()
    while number > 127:
        encoded.append(128 | number & 127)
        number >>= 7
    return bytes([*encoded, number])


def _field(number: int, value: int | float | str | bytes) -> Iterator[bytes]:
    if isinstance(value, float):
        yield _varint(number << 3 | 5) + struct.pack("<f", value)
    elif isinstance(value, str | bytes):
        content = value.encode() if isinstance(value, str) else value
        yield _varint(number << 3 | 2) + _varint(len(content))
        yield content
    else:
        yield _varint(number << 3) + _varint(int(value))


def _message(numbers: dict[str, int], **fields: Any) -> bytes:
    """A list or a tuple is a repeated field, and bytes may be another message."""
    pieces: list[bytes] = []
    for name, values in fields.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            pieces += _field(numbers[name], value)
    return b"".join(pieces)


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, float):
        return _message(_ATTRIBUTE, name=name, type=_FLOAT, f=value)
    if isinstance(value, int):
        return _message(_ATTRIBUTE, name=name, type=_INT, i=value)
    return _message(_ATTRIBUTE, name=name, type=_INTS, ints=value)


def _tensor(name: str, array: np.ndarray) -> bytes:
    data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
    return _message(
        _TENSOR, name=name, dims=array.shape, data_type=_DATA_TYPES[array.dtype.name], raw_data=data
    )


def _dimension(length: int | str | None) -> bytes:
    if isinstance(length, str):
        return _message(_DIMENSION, dim_param=length)
    return b"" if length is None else _message(_DIMENSION, dim_value=length)


def _value_info(name: str, axes: Axes) -> bytes:
    shape = _message(_SHAPE, dim=[*map(_dimension, axes)])
    tensor_type = _message(_TENSOR_TYPE, elem_type=_DATA_TYPES["float32"], shape=shape)
    return _message(_VALUE_INFO, name=name, type=_message(_TYPE, tensor_type=tensor_type))


def _node(op: Op, constants: list[bytes]) -> bytes:
    """The operator's constants get names, and are added to `constants`."""
    inputs = []
    for place, operand in enumerate(op.inputs):
        if isinstance(operand, str):
            inputs.append(operand)
        else:
            inputs.append(f"{op.outputs[0]}/constant{place}")
            constants.append(_tensor(inputs[-1], operand))
    attributes = [_attribute(name, value) for name, value in op.attributes.items()]
    return _message(
        _NODE, input=inputs, output=op.outputs, op_type=op.type, attribute=attributes, domain=op.domain
    )


def encode(graph: Graph, name: str = "net") -> bytes:
    """The content of an .onnx file."""
    constants: list[bytes] = []
    nodes = [_node(op, constants) for op in graph.ops]
    inputs = [_value_info(*each) for each in graph.inputs.items()]
    outputs = [_value_info(*each) for each in graph.outputs.items()]
    body = _message(_GRAPH, node=nodes, name=name, initializer=constants, input=inputs, output=outputs)
    versions = [_message(_OPSET, domain="", version=OPSET)]
    if any(op.domain for op in graph.ops):
        versions.append(_message(_OPSET, domain=MICROSOFT, version=1))
    return _message(_MODEL, ir_version=IR_VERSION, producer_name="posebox", graph=body, opset_import=versions)
