"""The `onnx` engine: a deployed net, translated to an ONNX graph and run on ONNX Runtime. It cannot train."""

from posebox.engines.onnx.network import OnnxNetwork as open_network

__all__ = ["open_network"]
