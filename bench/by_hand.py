"""The fusion ResNets as one would write them in PyTorch: the peer that the torch engine must keep up with."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CLASSES = 751
TRUNKS = {"resnet18": ((2, 2, 2, 2), 1), "resnet50": ((3, 4, 6, 3), 4)}  # blocks a stage, and expansion


def unit(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        if outputs == width:
            layers = [*unit(inputs, width, 3, stride), nn.ReLU(True), *unit(width, width, 3)]
        else:
            layers = [*unit(inputs, width, 1), nn.ReLU(True), *unit(width, width, 3, stride), nn.ReLU(True)]
            layers += unit(width, outputs, 1)
        self.branch = nn.Sequential(*layers)
        self.shortcut = nn.Sequential(*(unit(inputs, outputs, 1, stride) if inputs != outputs else []))

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def trunk(depths: tuple[int, ...], expansion: int) -> nn.Module:
    layers = [*unit(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for stage, depth in enumerate(depths):
        for index in range(depth):
            width = 64 * 2**stage
            stride = 2 if stage > 0 and index == 0 else 1
            layers.append(Block(inputs, width, expansion * width, stride))
            inputs = expansion * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Fusion(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        depths, expansion = TRUNKS[name]
        self.streams = nn.ModuleList(trunk(depths, expansion) for _ in range(2))
        self.heads = nn.ModuleList(nn.Linear(512 * expansion, CLASSES) for _ in range(2))
        self.confidence = nn.Linear(14, 14)
        self.fused = nn.Linear(1024 * expansion + 14, CLASSES)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, inputs: dict[str, np.ndarray]) -> list[Tensor]:
        halves = torch.from_numpy(inputs["pixels"]).split(3, 1)
        images = (half.contiguous(memory_format=torch.channels_last) for half in halves)
        pools = [stream(image) for stream, image in zip(self.streams, images, strict=True)]
        pie = torch.cat([*pools, self.confidence(torch.from_numpy(inputs["confidence"]).flatten(1))], 1)
        return [self.fused(pie), *(head(pool) for head, pool in zip(self.heads, pools, strict=True))]


def training(name: str, inputs: dict[str, np.ndarray]) -> Callable[[], None]:
    """One step, on a batch that is already in memory."""
    net = Fusion(name)
    labels = torch.arange(len(inputs["pixels"]))
    optimiser = torch.optim.SGD(net.parameters(), 1e-5, 0.9, weight_decay=5e-4, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        torch.stack([F.cross_entropy(scores, labels) for scores in net(inputs)]).sum().backward()
        optimiser.step()

    return step


def extraction(name: str, inputs: dict[str, np.ndarray]) -> Callable[[], object]:
    """One forward pass."""
    net = Fusion(name).eval()
    return torch.inference_mode()(lambda: net(inputs))
