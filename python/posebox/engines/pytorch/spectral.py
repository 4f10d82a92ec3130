"""Convolution by a large kernel as a product of spectra, in overlapping tiles.

For the paper's 9 x 9 layer that is a ninth of the arithmetic, for 3.6 times the weights' memory.
"""

from math import ceil, prod

import torch
import torch.nn.functional as F
from torch import Tensor

from posebox.engines.analysis.plan import Node

TILE = 16
KERNELS = range(7, 12)  # a smaller one is fast enough, and a larger leaves too little of a tile
MIN_CHANNELS = 32
MIN_CELLS = 32


def suits(node: Node) -> bool:
    """Whether a convolution is faster this way."""
    if node.layer.type != "Convolution" or len(node.bottoms) != 1:
        return False
    kernel, stride, _, dilation = node.layer.window(node.bottoms[0])
    top = node.sizes.tops[0]
    plain = node.layer.param.group == 1 and {*stride, *dilation} == {1}
    large = min(node.bottoms[0][1], top[1]) >= MIN_CHANNELS and prod(top[2:]) >= MIN_CELLS
    return plain and large and all(side in KERNELS for side in kernel)


def spectra(kernels: Tensor) -> Tensor:
    """frequencies x (real, imaginary) x inputs x outputs, conjugated, since Caffe correlates."""
    outputs, inputs, height, width = kernels.shape
    impulses = torch.eye(height * width).view(-1, height, width)
    waves = torch.fft.rfft2(impulses, (TILE, TILE)).conj().resolve_conj()
    found = torch.view_as_real(waves).flatten(1).T @ kernels.permute(2, 3, 1, 0).reshape(height * width, -1)
    return found.view(-1, 2, inputs, outputs)


def convolve(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None, relu: bool) -> Tensor:
    """`weights` are the kernels' spectra."""
    kernel, _, pad, _ = node.layer.window(x.shape)
    batch, outputs, height, width = node.sizes.tops[0]
    high, wide = (TILE + 1 - side for side in kernel)  # the cells that a tile gives
    down = ceil(height / high)
    across = ceil(width / wide)
    x = F.pad(x, (pad[1], pad[1] + across * wide - width, pad[0], pad[0] + down * high - height))
    tiles = torch.fft.rfft2(x.unfold(2, TILE, high).unfold(3, TILE, wide)).permute(4, 5, 0, 2, 3, 1)
    real, imaginary = (part.reshape(len(weights), -1, x.shape[1]) for part in (tiles.real, tiles.imag))
    rows = torch.cat([torch.cat([real, -imaginary], 2), torch.cat([imaginary, real], 2)], 1)
    products = torch.bmm(rows, weights.flatten(1, 2))  # frequencies x (real, imaginary) tiles x outputs

    # The inverse transform, of just the cells that are wanted, is one more product.
    units = torch.view_as_complex(torch.eye(2 * len(weights)).view(-1, TILE, TILE // 2 + 1, 2))
    inverse = torch.fft.irfft2(units, (TILE, TILE))[:, :high, :wide].flatten(1)
    cells = (inverse.T @ products.view(len(inverse), -1)).view(high, wide, batch, down, across, outputs)
    top = cells.permute(2, 3, 0, 4, 1, 5).reshape(batch, down * high, across * wide, outputs)
    top = top[:, :height, :width]
    top = (top.contiguous() if bias is None else top + bias).permute(0, 3, 1, 2)
    return top.relu_() if relu else top
