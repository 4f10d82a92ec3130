"""What differs between two runs: in the net, the solver, the settings and the code."""

from collections.abc import Mapping
from typing import Any

from posebox.errors import some_of
from posebox.formats.prototxt import Message, parse
from posebox.formats.results import Result, Training

_MOST_LAYERS = 6  # whose changes are spelt out
_UNSET = "unset"


def _show(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_show, value))}]"
    if isinstance(value, Mapping):  # a limb of a skeleton
        return "-".join(map(_show, value.values()))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value) or '""'


def _flatten(table: Mapping[str, Any] | Message, prefix: str = "") -> dict[str, str]:
    """Each value as text, by its path. A prototxt's repeated field is one value."""
    pairs = [entry[:2] for entry in table.fields] if isinstance(table, Message) else table.items()
    flat: dict[str, str] = {}
    for name, value in pairs:
        is_nested = isinstance(value, Mapping | Message)
        for path, text in (
            _flatten(value, f"{prefix}{name}.") if is_nested else {prefix + name: _show(value)}
        ).items():
            flat[path] = f"{flat[path]} {text}" if path in flat else text
    return flat


def _differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    paths = [path for path in {**old, **new} if old.get(path) != new.get(path)]
    return [f"{path} {old.get(path, _UNSET)} -> {new.get(path, _UNSET)}" for path in paths]


def _net_changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changes = []
    if removed := [name for name in old if name not in new]:
        changes.append(f"without the layers {some_of(removed, _MOST_LAYERS)}")
    if added := [name for name in new if name not in old]:
        changes.append(f"with the layers {some_of(added, _MOST_LAYERS)}")
    edited = [name for name in old if name in new and old[name] != new[name]]
    for name in edited[:_MOST_LAYERS]:
        fields = _differences(_flatten(parse(old[name])), _flatten(parse(new[name])))
        changes.append(f"layer {name}: {', '.join(fields) or 'its fields in another order'}")
    if edited[_MOST_LAYERS:]:
        changes.append(f"also edited: {some_of(edited[_MOST_LAYERS:])}")
    if not changes and list(old) != list(new):
        changes.append("its layers in another order")
    return changes


def list_training_changes(old: Training, new: Training) -> list[str]:
    """A phrase for each kind of change. What only one of the two records is passed over."""
    settings = [_flatten(each.settings) for each in (old, new)]
    shared = settings[0].keys() & settings[1].keys() - {"solver", "paper_rows"}
    old_settings, new_settings = ({name: each[name] for name in each if name in shared} for each in settings)
    changes = {"settings": _differences(old_settings, new_settings)}
    if old.layers and new.layers:
        changes["solver"] = _differences(_flatten(parse(old.solver)), _flatten(parse(new.solver)))
        changes["net"] = _net_changes(old.layers, new.layers)
    return [f"{kind}: {'; '.join(phrases)}" for kind, phrases in reversed(changes.items()) if phrases]


def list_changes(old: Result, new: Result) -> list[str]:
    """The same for two results, and also their engines and the source files whose code differed."""
    changes = list_training_changes(old.training, new.training)
    if old.training.engine != new.training.engine:
        changes.append(f"engine: {old.training.engine} -> {new.training.engine}")
    # Code is compared only between like runs, since another engine or a given model runs other code anyway.
    elif (old.evaluation.engine, bool(old.model)) == (new.evaluation.engine, bool(new.model)):
        before = old.evaluation.code
        edited = [name for name, code in new.evaluation.code.items() if before.get(name, code) != code]
        if edited:
            changes.append(f"code: {some_of(name.partition(':')[2] for name in edited)}")
    return changes
