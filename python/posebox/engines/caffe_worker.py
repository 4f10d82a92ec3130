"""The process that holds real pycaffe, and the messages that it exchanges with its parent.

This runs under Caffe's own Python, which may be as old as 3.7, and needs only numpy and caffe.
A message is a JSON header followed by the raw bytes of its float32 arrays.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import struct
import sys
from typing import Any, Sequence

import numpy as np

_LENGTH = struct.Struct("<I")


def send(channel: socket.socket, header: Any, arrays: Sequence[np.ndarray] = ()) -> None:
    """Send one message."""
    text = json.dumps([header, [array.shape for array in arrays]]).encode()
    channel.sendall(_LENGTH.pack(len(text)) + text)
    for array in arrays:
        channel.sendall(np.ascontiguousarray(array, np.float32).reshape(-1).view(np.uint8).data)


def _read(channel: socket.socket, size: int) -> np.ndarray:
    data = np.empty(size, np.uint8)
    rest = data.data
    while len(rest):
        count = channel.recv_into(rest, 0, socket.MSG_WAITALL)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


def receive(channel: socket.socket) -> tuple[Any, list[np.ndarray]]:
    """Receive one message. Raises EOFError if the other side is gone."""
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size).tobytes())
    header, shapes = json.loads(_read(channel, length).tobytes())
    return header, [_read(channel, 4 * int(np.prod(s))).view(np.float32).reshape(s) for s in shapes]


class Server:
    """One net or solver. Each method is a request, and gives the header and arrays of its reply."""

    def __init__(self) -> None:
        import caffe

        self.caffe = caffe

    def _describe(self) -> tuple[Any, list]:
        net = self.net
        return {
            "inputs": net.inputs,
            "outputs": net.outputs,
            "blobs": {name: list(blob.shape) for name, blob in net.blobs.items()},
            "params": {name: [list(blob.shape) for blob in blobs] for name, blobs in net.params.items()},
        }, []

    def _choose_device(self, gpu: int | None) -> None:
        if gpu is None:
            self.caffe.set_mode_cpu()
        else:
            self.caffe.set_device(gpu)
            self.caffe.set_mode_gpu()

    def open_network(self, _: list, path: str, gpu: int | None) -> tuple[Any, list]:
        self._choose_device(gpu)
        self.net = self.caffe.Net(path, self.caffe.TEST)
        return self._describe()

    def open_solver(self, _: list, path: str, gpu: int | None) -> tuple[Any, list]:
        self._choose_device(gpu)
        self.solver = self.caffe.get_solver(path)
        self.net = self.solver.net
        self.caffe.log("Solving " + path)  # Caffe's log parsers start their clock at this line
        return self._describe()

    def _feed(self, arrays: list, inputs: list[str]) -> None:
        for name, array in zip(inputs, arrays):
            self.net.blobs[name].reshape(*array.shape)
            self.net.blobs[name].data[...] = array

    def forward(self, arrays: list, inputs: list[str], blobs: list[str]) -> tuple[Any, list]:
        self._feed(arrays, inputs)
        self.net.forward()
        return None, [self.net.blobs[name].data for name in blobs]

    def get_weights(self, _: list) -> tuple[Any, list]:
        return None, [blob.data for blobs in self.net.params.values() for blob in blobs]

    def set_weights(self, arrays: list, layers: list[str]) -> tuple[Any, list]:
        for blob, array in zip((blob for name in layers for blob in self.net.params[name]), arrays):
            blob.data[...] = array
        return None, []

    def step(self, arrays: list, inputs: list[str], count: int) -> tuple[Any, list]:
        self._feed(arrays, inputs)
        self.solver.step(count)
        outputs = {name: self.net.blobs[name].data for name in self.net.outputs}
        return {name: data.item() for name, data in outputs.items() if data.size == 1}, []

    def restore(self, _: list, path: str) -> tuple[Any, list]:
        self.solver.restore(path)
        return self.solver.iter, []

    def skip_batches(self, _: list, layer: str, count: int) -> tuple[Any, list]:
        for _batch in range(count):
            self.net.forward(start=layer, end=layer)
        return None, []

    def snapshot(self, _: list) -> tuple[Any, list]:
        self.solver.snapshot()
        return None, []

    def finish(self, _: list) -> tuple[Any, list]:
        self.solver.solve()  # no steps are left, so this only takes the last snapshot and test
        return None, []


def main() -> None:
    """Serve requests until the parent goes away."""
    import fcntl  # only Unix has it, and the parent imports this module everywhere

    # The parent holds the other end of standard input and never writes to it. When the parent dies the
    # pipe closes, and the kernel ends this process with SIGIO, even in the middle of a solver step.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    channel = socket.socket(fileno=int(sys.argv[1]))
    server = Server()
    while True:
        try:
            (request, arguments), arrays = receive(channel)
        except EOFError:
            return
        send(channel, *getattr(server, request)(arrays, **arguments))


if __name__ == "__main__":
    main()
