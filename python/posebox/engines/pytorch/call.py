"""What a layer's function is given."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from posebox.engines.analysis.layer import Layer
from posebox.engines.analysis.plan import Node
from posebox.engines.pytorch.processes import Processes


class Call(NamedTuple):
    """Each layer is a function of a Call and its bottoms, which gives its top or a sequence of them."""

    node: Node
    weights: Sequence[Tensor]
    processes: Processes
    generator: torch.Generator

    @property
    def layer(self) -> Layer:
        return self.node.layer

    @property
    def param(self) -> Any:
        return self.node.layer.param
