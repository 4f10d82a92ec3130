"""A large convolution as a product of spectra, written in stock layers so that any engine can run it.

The features are cut into overlapping blocks. At each frequency of a block's Fourier transform, the
convolution is one small InnerProduct, and the inverse transform of them all is a 1x1 Convolution. For the
paper's 9x9 layer that is an eighth of the arithmetic, for 3.2 times the weights' memory.
"""

from collections.abc import Sequence
from itertools import batched, product
from math import ceil

import numpy as np

from posebox.engines.net import Net
from posebox.engines.runtime import Runtime
from posebox.formats.prototxt import Message
from posebox.formats.weights import Weights

BLOCK = 16  # the side of a block of features
BLOCKS_AT_ONCE = 32  # more would gain little, and each takes several megabytes
# The spectrum of real numbers is conjugate at opposite frequencies, so one of each such pair is enough.
_PAIRS = sorted({tuple(sorted({(u, v), (-u % BLOCK, -v % BLOCK)})) for u, v in np.ndindex(BLOCK, BLOCK)})
_FREQUENCIES = np.array([pair[0] for pair in _PAIRS])


def _waves(height: int, width: int) -> np.ndarray:
    """The cosine and the sine of each frequency at each cell: frequencies x 2 x (height * width)."""
    angles = 2 * np.pi / BLOCK * _FREQUENCIES @ np.indices((height, width)).reshape(2, -1)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


def _layer(
    kind: str, name: str, bottoms: Sequence[str], tops: Sequence[str] = (), **params: Message
) -> Message:
    return Message.of(name=name, type=kind, bottom=list(bottoms), top=list(tops or [name]), **params)


def _spectral_net(kernels: np.ndarray, down: int, across: int) -> tuple[Message, Weights]:
    """The net that takes blocks' spectra, and gives the down x across cells of each block."""
    outputs, inputs, height, width = kernels.shape
    names = [f"product{index}" for index in range(len(_FREQUENCIES))]
    slices = [f"{name}_input" for name in names]
    shape = Message.of(dim=[2, len(names) * 2 * inputs])
    stacked = Message.of(dim=[1, 2 * len(names), -1, outputs])
    dense = Message.of(num_output=outputs, bias_term=False)
    inverse = Message.of(num_output=down * across, kernel_size=1, bias_term=False)
    layers = [
        _layer("Input", "spectra", [], input_param=Message.of(shape=shape)),
        _layer("Slice", "by_frequency", ["spectra"], slices),
        *(_layer("InnerProduct", name, [f"{name}_input"], inner_product_param=dense) for name in names),
        _layer("Concat", "products", names, concat_param=Message.of(axis=0)),
        _layer("Reshape", "stacked", ["products"], reshape_param=Message.of(shape=stacked)),
        _layer("Convolution", "cells", ["stacked"], convolution_param=inverse),
    ]
    spectra = kernels.reshape(outputs * inputs, -1) @ _waves(height, width).mT
    weights = {name: [each.reshape(outputs, -1)] for name, each in zip(names, spectra, strict=True)}
    shares = np.array([len(pair) / BLOCK**2 for pair in _PAIRS], np.float32)
    back = _waves(down, across) * shares[:, None, None]
    weights["cells"] = [back.reshape(-1, down * across).T[..., None, None]]
    return Message.of(name="spectral", layer=layers), weights


class SpectralConvolution:
    """Caffe's Convolution with a stride of 1 and no padding, for kernels smaller than a block."""

    def __init__(self, kernels: np.ndarray, bias: np.ndarray, engine: str | Runtime) -> None:
        self.bias = bias
        self.kernel = kernels.shape[2:]
        self.down, self.across = (BLOCK + 1 - side for side in self.kernel)  # the cells that a block gives
        self.net = Net(*_spectral_net(kernels, self.down, self.across), engine)

    def _convolve_blocks(self, pieces: list[np.ndarray]) -> np.ndarray:
        """From pieces of features, each at most a block, to down x across x pieces x outputs."""
        blocks = np.zeros((len(pieces), len(pieces[0]), BLOCK, BLOCK), np.float32)
        for block, piece in zip(blocks, pieces, strict=True):
            block[:, : piece.shape[1], : piece.shape[2]] = piece
        spectra = np.fft.fft2(blocks)[..., *_FREQUENCIES.T].mT  # pieces x frequencies x inputs
        # Where a block's spectrum is x, and a kernel's cosine and sine parts are c and s, the result has the
        # cosine part c Re x - s Im x, and the sine part -c Im x - s Re x. Each part is a row of the input.
        real, imaginary = spectra.real, spectra.imag
        rows = np.stack([np.stack([real, -imaginary], -1), np.stack([-imaginary, -real], -1)])
        cells = self.net.forward(["cells"], spectra=rows.reshape(2 * len(pieces), -1))["cells"]
        return cells.reshape(self.down, self.across, len(pieces), -1)

    def __call__(self, images: Sequence[np.ndarray], grids: Sequence[np.ndarray]) -> None:
        """Convolve each inputs x height x width image into its rows x columns x outputs grid."""
        places = []
        for image, grid in zip(images, grids, strict=True):
            for y, x in product(range(0, grid.shape[0], self.down), range(0, grid.shape[1], self.across)):
                places.append(
                    (image[:, y : y + BLOCK, x : x + BLOCK], grid[y : y + self.down, x : x + self.across])
                )
        for some in batched(places, ceil(len(places) / ceil(len(places) / BLOCKS_AT_ONCE))):
            cells = self._convolve_blocks([piece for piece, _ in some])
            for index, (_, target) in enumerate(some):
                np.add(cells[: target.shape[0], : target.shape[1], index], self.bias, out=target)
