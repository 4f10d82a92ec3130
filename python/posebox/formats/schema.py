"""Protobuf classes for Caffe's messages, built from the table of their fields, and prototxt as those."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from posebox.errors import PoseboxError, suggest
from posebox.formats.prototxt import Field, Message, Word
from posebox.formats.schema_table import ENUMS, MESSAGES

_Field = descriptor_pb2.FieldDescriptorProto


class AdvisingError(PoseboxError):
    """An error whose message is a fact and then advice, which is of no use to one who has followed it."""

    advice = ""

    def __init__(self, fact: str) -> None:
        super().__init__(fact + self.advice)
        self.fact = fact


class UnknownNameError(AdvisingError):
    """A field or layer type that Caffe 1.0 does not have: a slip, or else a fork's."""

    advice = " (If another Caffe has it, that needs the caffe engine and CAFFE_PYTHON.)"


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
    if kind in ENUMS:
        field.type = _Field.TYPE_ENUM
        field.type_name = f".caffe.{kind}.Value"
    elif kind in MESSAGES:
        field.type = _Field.TYPE_MESSAGE
        field.type_name = f".caffe.{kind}"
    else:
        field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    if default:
        field.default_value = default[0].removeprefix("=")


def _build_pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="posebox/caffe", package="caffe")
    for name, members in ENUMS.items():  # each in a scope of its own, since two have a member named MAX
        enum = file.message_type.add(name=name).enum_type.add(name="Value")
        for number, member in enumerate(members.split()):
            if member != "-":
                enum.value.add(name=member, number=number)
    for name, entries in MESSAGES.items():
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


def enum_name(message: Any, field: str) -> str:
    """The member that an enum field holds."""
    return message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name


def _scalar(entry: Field, field: Any, root: Message) -> Any:
    name, value, line = entry
    if field.enum_type:
        members = {member.name: member.number for member in field.enum_type.values}
        fits = value in members if isinstance(value, Word) else value in members.values()
        wanted = f"one of {', '.join(members)}, without quotes"
        value = members[value] if fits and isinstance(value, Word) else value
    elif field.type == field.TYPE_STRING:
        fits = type(value) is str
        wanted = "text in quotes"
    elif field.type == field.TYPE_BOOL:
        fits = value in (0, 1) and not isinstance(value, float)
        wanted = "true or false"
        value = bool(value)
    elif field.type == field.TYPE_FLOAT:
        fits = type(value) in (int, float)
        wanted = "a number"
    else:
        low = 0 if field.type == field.TYPE_UINT32 else -(2**31)
        high = 2**63 if field.type == field.TYPE_INT64 else 2**31
        fits = type(value) is int and low <= value < high
        wanted = "a whole number" + (", 0 or more" if low == 0 else "")
    if not fits:
        root.fail(f"{name} must be {wanted}", line)
    return value


def _fill(target: Any, message: Message, root: Message) -> None:
    known = target.DESCRIPTOR.fields_by_name
    for entry in message.fields:
        name, value, line = entry
        if name not in known:
            cause = f"{target.DESCRIPTOR.name} has no field '{name}'.{suggest(name, known)}"
            root.fail(cause, line, UnknownNameError)
        slot = getattr(target, name)
        repeated = hasattr(slot, "extend")
        if not repeated and target.HasField(name):
            root.fail(f"{name} is given twice", line)
        if not known[name].message_type:
            value = _scalar(entry, known[name], root)
            if repeated:
                slot.append(value)
            else:
                setattr(target, name, value)
        elif isinstance(value, Message):
            child = slot.add() if repeated else slot
            child.SetInParent()
            _fill(child, value, root)
        else:
            root.fail(f"{name} needs braces", line)


def typed(message: Message, name: str) -> Any:
    """Prototxt as a protobuf of the named class, which knows its defaults. Errors give the line."""
    target = message_class(name)()
    _fill(target, message, message)
    return target
