"""One layer with Caffe's defaults filled in, and the vocabulary of the shape rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

from posebox.formats.prototxt import Message
from posebox.formats.schema import AdvisingError, message_class
from posebox.formats.weights import Shape


class UnsupportedError(AdvisingError):
    """Something that Caffe runs and the other engines do not."""

    advice = "; use the caffe engine"


def refuse(source: Message, what: str) -> NoReturn:
    """Refuse something by name."""
    source.fail(f"the torch and onnx engines do not implement {what}", error=UnsupportedError)


def show(shape: Shape) -> str:
    """A shape as people write it."""
    return " x ".join(map(str, shape)) or "scalar"


def constant(value: float) -> Any:
    """A filler."""
    return message_class("FillerParameter")(value=value)


class Sizes(NamedTuple):
    """What a layer makes of its bottoms' shapes."""

    tops: Sequence[Shape]
    params: Sequence[tuple[Shape, Any]] = ()  # each blob's shape and filler
    multiply_adds: int = 0


class Window(NamedTuple):
    """Of a convolution or a pooling; each is height, width."""

    kernel: tuple[int, int]
    stride: tuple[int, int]
    pad: tuple[int, int]
    dilation: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Layer:
    """`spec` is the whole LayerParameter, and `param` the part that is this type's own."""

    source: Message
    spec: Any
    param: Any
    name: str
    type: str
    bottoms: tuple[str, ...]
    tops: tuple[str, ...]
    training: bool

    def require(self, condition: object, cause: str) -> None:
        """Fail, with the file, line and layer, unless the condition holds."""
        if not condition:
            self.source.fail(cause)

    def axis(self, axis: int, shape: Shape) -> int:
        """An axis counted from the front."""
        self.require(-len(shape) <= axis < len(shape), f"a bottom of {show(shape)} has no axis {axis}")
        return axis % len(shape)

    def mismatch(self, bottoms: Sequence[Shape], rule: str) -> str:
        """A sentence that shows the bottoms' shapes."""
        return f"{rule}, but " + " and ".join(
            f"{n} is {show(s)}" for n, s in zip(self.bottoms, bottoms, strict=True)
        )

    def _pair(self, field: str, default: int) -> tuple[int, int]:
        stem = field.removesuffix("_size")
        given = {each.name: value for each, value in self.param.ListFields()}
        values = given.get(field, [default])
        values = [values] if isinstance(values, int) else list(values)
        if f"{stem}_h" in given or f"{stem}_w" in given:
            self.require(field not in given, f"give {field}, or {stem}_h and {stem}_w, not both")
            values = [given.get(f"{stem}_h", 0), given.get(f"{stem}_w", 0)]
        self.require(len(values) <= 2, f"{field} is given {len(values)} times for two axes")
        self.require(stem == "pad" or min(values) > 0, f"it needs a {field} above 0")
        return values[0], values[-1]

    @cached_property
    def _steps(self) -> tuple[tuple[int, int], ...]:
        return self._pair("stride", 1), self._pair("pad", 0), self._pair("dilation", 1)

    @cached_property
    def _kernel(self) -> tuple[int, int]:
        return self._pair("kernel_size", 0)

    def window(self, bottom: Shape) -> Window:
        """The geometry of a convolution or a pooling over a bottom."""
        stride, pad, dilation = self._steps
        if self.type != "Pooling" or not self.param.global_pooling:
            return Window(self._kernel, stride, pad, dilation)
        sized = any(map(self.param.HasField, ("kernel_size", "kernel_h", "kernel_w")))
        self.require(
            not sized and (stride, pad) == ((1, 1), (0, 0)), "global_pooling takes no kernel, stride or pad"
        )
        return Window((bottom[2], bottom[3]), stride, pad, dilation)

    @property
    def reads(self) -> tuple[str, ...]:
        """The bottoms whose values matter. A Crop takes only a shape from its second."""
        return self.bottoms[:1] if self.type == "Crop" else self.bottoms

    @property
    def uses_batch_statistics(self) -> bool:
        """Whether a BatchNorm normalises by the batch, and updates its sums."""
        return not self.param.use_global_stats if self.param.HasField("use_global_stats") else self.training
