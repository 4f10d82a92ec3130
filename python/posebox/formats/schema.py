"""Protobuf classes for Caffe's messages, built from the table of their fields."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from posebox.formats.schema_table import STORAGE

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, entry: str) -> None:
    number, name, kind, *default = entry.split()
    field = message.field.add(name=name, number=int(number))
    field.label = _Field.LABEL_REPEATED if kind.endswith("*") else _Field.LABEL_OPTIONAL
    if kind in ("float**", "double**"):
        # On the wire a packed array is a run of bytes. Declared so, numpy reads it without a copy.
        kind = "bytes"
    elif kind.endswith("**"):
        field.options.packed = True
    kind = kind.rstrip("*")
    if kind[0].isupper():
        field.type_name = kind
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    if default:
        field.default_value = default[0].removeprefix("=")


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="posebox/caffe", package="caffe")
    for name, entries in STORAGE.items():
        message = file.message_type.add(name=name)
        for entry in entries.split(","):
            _add_field(message, entry)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()


def message_class(name: str) -> Any:
    """The protobuf class of one of Caffe's messages."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"caffe.{name}"))
