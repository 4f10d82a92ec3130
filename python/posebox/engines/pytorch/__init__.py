"""The `torch` engine: Caffe's files, run on PyTorch."""

from posebox.engines.pytorch.network import TorchNetwork as open_network
from posebox.engines.pytorch.solver import TorchSolver as open_solver

__all__ = ["open_network", "open_solver"]
