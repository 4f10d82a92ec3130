"""Questions about a parsed net: which layers a state selects, what it reads and what it predicts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from posebox.errors import suggest
from posebox.formats.prototxt import Message
from posebox.formats.schema import enum_name, typed

DEPLOY = "deploy"  # the stage that swaps a net's Data and loss layers for Input layers


def _matches(rule: Any, phase: str, stages: Collection[str], level: int) -> bool:
    return (
        (not rule.HasField("phase") or enum_name(rule, "phase") == phase)
        and (not rule.HasField("min_level") or level >= rule.min_level)
        and (not rule.HasField("max_level") or level <= rule.max_level)
        and all(stage in stages for stage in rule.stage)
        and not any(stage in stages for stage in rule.not_stage)
    )


def _rules(layer: Message) -> Any:
    """A layer's include and exclude rules, checked here because no engine sees them afterwards."""
    fields = [entry for entry in layer.fields if entry.name in ("name", "include", "exclude")]
    rules = typed(Message(fields, layer.file, layer.line), "LayerParameter")
    if rules.include and rules.exclude:
        layer.fail("has both include and exclude rules; Caffe allows one kind")
    return rules


def with_state(net: Message, state: Message) -> Message:
    """A copy of the net with `state` laid over its own, as Caffe does with a solver's train_state."""
    own = net.child("state")
    for each in (own, state):
        typed(each, "NetState")
    changed = net.copy()
    level = state.get("level", own.get("level", 0))
    changed.set("state", Message.of(level=level, stage=own.all("stage") + state.all("stage")))
    return changed


def select(net: Message, phase: str, stages: Collection[str] = ()) -> Message:
    """A copy of the net with only the layers that run in a phase with some stages on, and without rules."""
    state = typed(net.child("state"), "NetState")
    stages = {*state.stage, *stages}
    kept = []
    for layer in net.all("layer"):
        rules = _rules(layer)
        matched = any(_matches(rule, phase, stages, state.level) for rule in rules.include or rules.exclude)
        if matched == bool(rules.include):
            kept.append(layer.copy(without=("include", "exclude")))
    selected = net.copy(without=("state", "layer"))
    selected.set("layer", *kept)
    return selected


def _is_loss(layer: Message) -> bool:
    """Whether a layer is a loss or a score. Forks name theirs as Caffe does."""
    kind = str(layer.get("type"))
    return "Loss" in kind or "Accuracy" in kind or any(layer.all("loss_weight"))


def has_loss(net: Message) -> bool:
    """Whether any layer is a loss or a score. A deployed net has none."""
    return any(map(_is_loss, net.all("layer")))


def _is_wanted_for_itself(layer: Message) -> bool:
    """Whether a layer matters even if nothing reads it, as one that may print or write files does."""
    return _is_loss(layer) or layer.get("type") in ("Python", "HDF5Output")


def _blobs(layer: Message, side: str) -> list[str]:
    return [str(name) for name in layer.all(side)]


def _needed_layers(layers: list[Message], keep: Collection[str]) -> list[bool]:
    """For each layer, whether it is a loss or a score, or leads to one or to a kept blob."""
    wanted_blobs = set(keep)
    needed = []
    for layer in reversed(layers):
        is_needed = _is_wanted_for_itself(layer) or not wanted_blobs.isdisjoint(_blobs(layer, "top"))
        if is_needed:
            wanted_blobs.update(_blobs(layer, "bottom"))
        needed.append(is_needed)
    return needed[::-1]


def _silence_unread(layers: list[Message], keep: Collection[str]) -> list[Message]:
    """Add a Silence for each top that nothing reads, or Caffe would log its every element as an output."""
    read = {name for layer in layers for name in _blobs(layer, "bottom")}
    result = []
    for layer in layers:
        result.append(layer)
        for top in _blobs(layer, "top"):
            if top not in read and top not in keep and not _is_wanted_for_itself(layer):
                silence = Message.of(name=f"{top}_unused", type="Silence", bottom=top)
                result.append(Message(silence.fields, layer.file, layer.line))
    return result


def prune(net: Message, keep: Collection[str] = ()) -> tuple[Message, list[str]]:
    """A copy of a net without the layers that reach no loss, Accuracy layer or blob in `keep`.

    The net's stage rules must already be applied. Also gives the names of the dropped layers. A net that
    lacks the maker of a needed blob comes back whole, so that the check of its wiring can name the slip.
    """
    pruned = net.copy()
    layers = pruned.all("layer")
    kept = []
    dropped = []
    made: set[str] = set()
    for layer, is_needed in zip(layers, _needed_layers(layers, keep), strict=True):
        bottoms = _blobs(layer, "bottom")
        if is_needed and not made.issuperset(bottoms):
            return net.copy(), []
        if layer.get("type") == "Silence" and not made.isdisjoint(bottoms):
            layer.set("bottom", *(name for name in bottoms if name in made))
            kept.append(layer)
        elif is_needed:
            made.update(_blobs(layer, "top"))
            kept.append(layer)
        else:
            dropped.append(str(layer.get("name")))
    pruned.set("layer", *_silence_unread(kept, keep))
    return pruned, dropped


def describe_dropped(names: Sequence[str]) -> str:
    """A sentence that lists the layers that `prune` dropped."""
    return f"Dropped {len(names)} layer(s) that reach no loss, Accuracy layer or output: {', '.join(names)}"


def check_stages(net: Message, stages: Collection[str]) -> None:
    """Refuse a stage that no rule mentions, since a misspelt ablation would silently be the full net."""
    known = stage_names(net)
    for stage in set(stages) - known:
        net.fail(f"no layer has a rule for the stage '{stage}'.{suggest(stage, known)}")


def stage_names(net: Message) -> set[str]:
    """Every stage that the net's rules mention."""
    rules = [rule for each in map(_rules, net.all("layer")) for rule in (*each.include, *each.exclude)]
    return {stage for rule in rules for stage in (*rule.stage, *rule.not_stage)}


def layers_of(net: Message, kind: str) -> list[Message]:
    """The layers of one type."""
    return [layer for layer in net.all("layer") if layer.get("type") == kind]


def input_shapes(net: Message) -> dict[str, tuple[int, ...]]:
    """The shape of each top of the Input layers."""
    found: dict[str, tuple[int, ...]] = {}
    for layer in layers_of(net, "Input"):
        tops = layer.all("top")
        shapes = layer.child("input_param").all("shape")
        if len(shapes) not in (1, len(tops)):
            layer.fail("needs one shape, or one for each top")
        found |= {top: tuple(shapes[i % len(shapes)].all("dim")) for i, top in enumerate(tops)}
    return found


def classifiers(net: Message) -> list[Message]:
    """The InnerProduct layers that feed a softmax loss, whose width is the number of labels."""
    scored = {layer.get("bottom") for layer in layers_of(net, "SoftmaxWithLoss")}
    for layer in layers_of(net, "Concat"):  # several classifiers' rows, stacked for one loss
        if layer.get("top") in scored and layer.child("concat_param").get("axis") == 0:
            scored.update(layer.all("bottom"))
    return [layer for layer in layers_of(net, "InnerProduct") if layer.get("top") in scored]


def window(param: Message, field: str, default: int) -> tuple[int, int]:
    """A convolution's or pooling's kernel_size, stride, pad or dilation, as height and width."""
    stem = field.removesuffix("_size")
    values = param.all(field) or [default]
    return param.get(f"{stem}_h", values[0]), param.get(f"{stem}_w", values[-1])


@dataclass(frozen=True)
class Transform:
    """What a Data layer does to pixels, so that a deployed net can be fed the same values."""

    mean: tuple[float, ...] = (0.0,)
    scale: float = 1.0

    @classmethod
    def of(cls, layer: Message) -> "Transform":
        """Read a Data layer's transform_param."""
        param = layer.child("transform_param")
        if "mean_file" in param:
            layer.fail("a mean_file fits one image size only; give mean_value")
        if param.get("mirror", False):
            layer.fail(
                "mirror would flip the pixels but not the types or confidences that go with them; "
                "the LMDB already holds mirrored samples"
            )
        return cls(tuple(param.all("mean_value")) or (0.0,), param.get("scale", 1.0))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """From N x height x width x channels bytes to the net's N x channels x height x width floats."""
        blob = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        blob -= np.array(self.mean, np.float32)[:, None, None]
        blob *= np.float32(self.scale)
        return blob
