"""Protobuf's text format, without a schema, so that the fields of any fork of Caffe pass through."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from google.protobuf.text_encoding import CEscape, CUnescape

from posebox.errors import PoseboxError
from posebox.formats.files import read_text, write_text
from posebox.limits import MAX_NESTING, MAX_PROTOTXT_BYTES

_TOKEN = re.compile(
    r"""\s+|\#[^\n]*|(?P<token>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[\w.+-]+|.)""", re.DOTALL
)
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_INTEGER = re.compile(r"-?(0[xX][0-9a-fA-F]+|\d+)", re.ASCII)
_FLOAT = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?[fF]?|-?inf", re.ASCII)
_CLOSERS = {"{": "}", "<": ">"}


class Word(str):
    """An unquoted value: the name of an enum's member."""


class Field(NamedTuple):
    """One `name: value`, where the value is a number, bool, string, Word or Message."""

    name: str
    value: Any
    line: int = 0


@dataclass
class Message:
    """The fields between two braces, or of a whole file, in order, and where they were written."""

    fields: list[Field] = field(default_factory=list)
    file: str = "<text>"
    line: int = 0

    @classmethod
    def of(cls, **values: Any) -> "Message":
        """A message with these fields; a list is a repeated field."""
        message = cls()
        for name, value in values.items():
            message.set(name, *(value if isinstance(value, list) else [value]))
        return message

    def copy(self, without: Collection[str] = ()) -> "Message":
        """A deep copy, less some fields."""
        kept = (entry for entry in self.fields if entry.name not in without)
        fields = [e._replace(value=e.value.copy()) if isinstance(e.value, Message) else e for e in kept]
        return Message(fields, self.file, self.line)

    def __contains__(self, name: str) -> bool:
        return any(entry.name == name for entry in self.fields)

    def all(self, name: str) -> list[Any]:
        """Every value of a repeated field."""
        return [entry.value for entry in self.fields if entry.name == name]

    def get(self, name: str, default: Any = None) -> Any:
        """The first value of a field."""
        return next((entry.value for entry in self.fields if entry.name == name), default)

    def child(self, name: str) -> "Message":
        """A nested message; an empty one if it is absent."""
        child = self.get(name, Message([], self.file, self.line))
        return child if isinstance(child, Message) else self.fail(f"{name} needs braces")

    def set(self, name: str, *values: Any) -> None:
        """Replace a field's values, keeping its place. With no values, remove it."""
        place = next((i for i, entry in enumerate(self.fields) if entry.name == name), len(self.fields))
        line = self.fields[place].line if place < len(self.fields) else self.line
        self.fields = [entry for entry in self.fields if entry.name != name]
        self.fields[place:place] = [Field(name, value, line) for value in values]

    def place(self, line: int = 0) -> str:
        """The file, the line and, for a layer, its name: how a message about this one begins."""
        line = line or self.line
        layer = f" layer '{self.get('name')}':" if self.line and "name" in self else ""
        return f"{self.file}:{line}:{layer}" if line else f"{self.file}:"

    def fail(self, cause: str, line: int = 0, error: type[PoseboxError] = PoseboxError) -> NoReturn:
        """Raise an error that points at this message, or at one of its lines."""
        raise error(f"{self.place(line)} {cause}")


class _Parser:
    """Recursive descent over tokens. The empty token marks the end of the file."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.position = 0
        self.tokens: list[tuple[str, int]] = []
        line = 1
        for match in _TOKEN.finditer(text):
            if match["token"]:
                self.tokens.append((match["token"], line))
            line += match[0].count("\n")
        self.tokens.append(("", line))

    @property
    def token(self) -> str:
        return self.tokens[self.position][0]

    @property
    def line(self) -> int:
        return self.tokens[self.position][1]

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found and token:  # the end of the file is never passed
            self.position += 1
        return found

    def expected(self, what: str) -> NoReturn:
        found = repr(self.token[:40]) if self.token else "the end of the file"
        raise PoseboxError(f"{self.file}:{self.line}: expected {what}, found {found}")

    def message(self, closer: str, line: int, depth: int) -> Message:
        if depth > MAX_NESTING:
            raise PoseboxError(f"{self.file}:{line}: braces are nested more than {MAX_NESTING} deep")
        message = Message([], self.file, line)
        while not self.accept(closer):
            name = self.token
            at = self.line
            if not _NAME.fullmatch(name):
                self.expected(f"a field or the '{closer}' that closes line {line}" if closer else "a field")
            self.position += 1
            if not self.accept(":") and self.token not in _CLOSERS:
                self.expected(f"':' or '{{' after '{name}'")
            values = self.listed(depth) if self.accept("[") else [self.value(depth)]
            message.fields += [Field(name, value, at) for value in values]
            if not self.accept(","):
                self.accept(";")
        return message

    def listed(self, depth: int) -> list[Any]:
        values: list[Any] = []
        while not self.accept("]"):
            if values and not self.accept(","):
                self.expected("',' or ']'")
            values.append(self.value(depth))
        return values

    def value(self, depth: int) -> Any:
        token = self.token
        line = self.line
        if token in _CLOSERS:
            self.position += 1
            return self.message(_CLOSERS[token], line, depth + 1)
        if _is_quoted(token):
            return self.string()
        value: Any
        if _INTEGER.fullmatch(token) and len(token) < 30:
            value = int(token, 16 if "x" in token.lower() else 10)
        elif _FLOAT.fullmatch(token):
            value = float(token if token.endswith("inf") else token.rstrip("fF"))
        elif _NAME.fullmatch(token):
            value = {"true": True, "True": True, "false": False, "False": False}.get(token, Word(token))
        else:
            self.expected("a value")
        self.position += 1
        return value

    def string(self) -> str:
        text = ""
        while _is_quoted(self.token):
            try:
                text += CUnescape(self.token[1:-1]).decode()
            except ValueError:
                self.expected("a string with valid backslash escapes")
            self.position += 1
        return text


def _is_quoted(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'"


def parse(text: str, file: str = "<text>") -> Message:
    """Parse prototxt. `file` is for error messages."""
    return _Parser(text, file).message("", 0, 0)


def read_prototxt(path: Path) -> Message:
    """Parse a prototxt file."""
    if path.is_file() and path.stat().st_size > MAX_PROTOTXT_BYTES:
        raise PoseboxError(
            f"{path}: a prototxt may have at most {MAX_PROTOTXT_BYTES >> 20} MB; is it a caffemodel?"
        )
    return parse(read_text(path, "a prototxt"), str(path))


def _format(entry: Field, canonical: bool) -> str:
    name, value, _ = entry
    if isinstance(value, Message):
        return f"{name} {{ {dump(value, canonical, ' ')}}}"
    if isinstance(value, bool):
        return f"{name}: {str(value).lower()}"
    if isinstance(value, str) and not isinstance(value, Word):
        return f'{name}: "{CEscape(value, as_utf8=True)}"'
    return f"{name}: {float(value) if canonical and isinstance(value, int) else value}"


def dump(message: Message, canonical: bool = False, end: str = "\n") -> str:
    """Prototxt, one top-level field a line. The canonical form is for fingerprints alone."""
    fields = sorted(message.fields, key=lambda entry: entry.name) if canonical else message.fields
    return "".join(_format(entry, canonical) + end for entry in fields)


def write_prototxt(path: Path, message: Message) -> None:
    """Write a prototxt file."""
    write_text(path, dump(message))
