"""The `onnx` engine: a deployed net, translated to an ONNX graph and run on ONNX Runtime. It cannot train."""

import os

# ONNX Runtime reports its use to its makers unless this is set before it is imported. Users run posebox on
# photos of people, and do not expect it to send anything. This is the one setting that the library makes.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from posebox.engines.onnx.network import OnnxNetwork as open_network

__all__ = ["open_network"]
