"""The re-identification settings that are not Caffe's. The defaults are the paper's."""

from dataclasses import dataclass, field

from posebox.settings import bounded


@dataclass(frozen=True)
class Poses:
    """Where the joints come from."""

    model: str  # a trained experiment, such as "lsp/small", or the path of a model's folder
    # The shares of a crop's height that its person is searched for at.
    fill: tuple[float, ...] = field(default=(1.0,), metadata={"limits": (0.1, 4)})


@dataclass(frozen=True)
class Box:
    """Section 3.1. Widths are in pixels of a crop that has been resized to 368 high."""

    type: int = bounded(2, 1, 3)
    threshold: float = bounded(0.4, 0, 1)  # a part with less confidence is disturbed
    arm_width: float = bounded(20, 1)
    leg_width: float = bounded(30, 1)
