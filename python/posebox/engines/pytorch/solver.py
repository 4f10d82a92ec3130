"""Caffe's solver loop on PyTorch: the same order of tests, steps, log lines and snapshots."""

import os
import secrets
import time
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from posebox.engines.analysis.solver import SolverSpec, test_nets, train_net
from posebox.engines.devices import choose_device, solver_device
from posebox.engines.feeding import Arrays
from posebox.engines.launch import from_first_process
from posebox.engines.pytorch.device import explaining_full_gpu, to_numpy, to_tensor
from posebox.engines.pytorch.network import TorchNetwork
from posebox.engines.pytorch.processes import Processes, summing_gradients
from posebox.engines.pytorch.replay import Blobs, Outcome, Replay
from posebox.engines.pytorch.updates import Updater, learning_rate
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.prototxt import read_prototxt
from posebox.formats.schema import enum_name
from posebox.formats.solver_state import SolverState, read_state, write_state
from posebox.formats.training_log import log_line, output_line
from posebox.formats.weights import Weights, fit_weights, read_weights, write_weights


def _forward(net: TorchNetwork, mixed: bool, inputs: Blobs) -> Outcome:
    """A net's outputs and its loss."""
    with torch.autocast(net.device.type, torch.bfloat16) if mixed else nullcontext():
        return net.compute(inputs, net.outputs)


class TorchSolver:
    """With `mixed`, convolutions and matrix products run in bfloat16; weights and updates stay float32.

    A step only queues work on a GPU. The host waits for it at a log line, a test, a snapshot, and the end of
    a call to `step`.
    """

    @explaining_full_gpu()
    def __init__(self, path: Path, log: Path, mixed: bool = False, device: str | None = None) -> None:
        solver = SolverSpec.of(read_prototxt(path))
        self.spec = solver.spec
        self._mixed = mixed
        device = solver_device(solver.source, device)
        self.device = torch.device(choose_device(device))
        self.processes = Processes.join(self.device)
        seed = self.spec.random_seed
        if seed < 0:  # unseeded, but every process must draw the same weights
            seed = from_first_process(secrets.randbits(31))

        self._train_net = netspec.select(train_net(solver.source), "TRAIN")
        self.net = TorchNetwork(self._train_net, device, "TRAIN", (seed, 0), self.processes)
        self._tests = [
            TorchNetwork(netspec.select(net, "TEST"), device, "TEST", (seed, number), self.processes)
            for number, net in enumerate(test_nets(solver.source), 1)
        ]
        self.param_shapes = self.net.param_shapes
        tensors = {param: self.net.tensor(param) for param in self.net.plan.params}
        self._updater = Updater(self.spec, solver.rule, tensors)
        self._forward = partial(_forward, self.net, mixed)
        self._shared = None
        if self.processes.count > 1 and self._updater.learning:
            self._shared = summing_gradients(self._forward, self._updater.learning, self.processes)
        self._replay = None
        if self.device.type == "cuda" and self.processes.count == 1 and self.spec.iter_size == 1:
            self._replay = Replay(self._learn, self._updater.learning, self.net.generator)

        self._prefix = self.spec.snapshot_prefix or str(path.with_suffix(""))
        self.iteration = 0
        self._steps_down = 0
        self._losses: deque[Tensor] = deque(maxlen=self.spec.average_loss)
        log = log if self.processes.rank == 0 else Path(os.devnull)
        self._log = log.open("a", buffering=1, encoding="utf-8")
        where = f"{self.processes.count} x {self.device.type}"
        self._say(f"Solving {path} with PyTorch {torch.__version__} on {where}")
        self._restart_clock()

    def _say(self, text: str) -> None:
        self._log.write(log_line(text))

    def _restart_clock(self) -> None:
        self._shown_time = time.perf_counter()
        self._shown_iteration = self.iteration

    def _summed(self, outputs: list[Tensor]) -> list[Tensor]:
        """The outputs of the whole batch. Each process holds only its share of a scalar."""
        return [each.detach() if each.dim() else self.processes.total(each.detach()) for each in outputs]

    def _report(self, phase: str, net: TorchNetwork, outputs: list[Tensor]) -> None:
        loss_weights: dict[str, float] = {}
        for node in net.plan.nodes:
            loss_weights.update(zip(node.layer.tops, node.loss_weights, strict=True))
        index = 0
        for name, output in zip(net.outputs, self._summed(outputs), strict=True):
            for value in output.flatten().tolist():
                self._say(output_line(phase, index, name, value, loss_weights[name]))
                index += 1

    @torch.no_grad()
    def _test_if_due(self) -> None:
        spec = self.spec
        if not self._tests or self.iteration % spec.test_interval:
            return
        done = self.iteration // spec.test_interval
        if not spec.test_initialization:
            if self.iteration == 0:
                return
            done -= 1
        for index, (net, passes) in enumerate(zip(self._tests, spec.test_iter, strict=True)):
            self._say(f"Iteration {self.iteration}, Testing net (#{index})")
            net.share_weights(self.net)
            net.seek(done * passes)  # as in Caffe, each test reads on from where the last one stopped
            outputs = (_forward(net, self._mixed, net.begin_pass({}))[0] for _ in range(passes))
            columns = zip(*outputs, strict=True)
            self._report("Test", net, [torch.stack(each).float().mean(0) for each in columns])

    def _display(self, outputs: list[Tensor], rate: float) -> None:
        loss = float(self.processes.total(torch.stack(list(self._losses)).mean()))
        seconds = time.perf_counter() - self._shown_time
        steps = self.iteration - self._shown_iteration
        self._restart_clock()
        speed = f"{steps / seconds:g} iter/s, {seconds:g}s/{self.spec.display} iters"
        self._say(f"Iteration {self.iteration} ({speed}), loss = {loss:g}")
        self._report("Train", self.net, outputs)
        self._say(f"Iteration {self.iteration}, lr = {rate:g}")

    @torch.enable_grad()
    def _learn(self, inputs: Blobs) -> Outcome:
        """One forward and one backward pass."""
        outputs, loss = self._forward(inputs) if self._shared is None else self._shared(inputs)
        if loss.requires_grad:
            loss.backward()
        return [each.detach() for each in outputs], loss.detach()

    def _accumulate_gradients(self, batches: Iterator[Arrays] | None) -> list[Tensor]:
        """One step's passes. Gives the last one's outputs."""
        learn = self._replay or self._learn
        losses = []
        for remaining in reversed(range(self.spec.iter_size)):
            # The processes exchange their gradients only in a step's last pass.
            with self._shared.no_sync() if self._shared is not None and remaining else nullcontext():
                outputs, loss = learn(self.net.begin_pass(next(batches) if batches else {}))
            losses.append(loss)
        self._losses.append(torch.stack(losses).mean())
        return outputs

    @explaining_full_gpu()
    def step(self, count: int, batches: Iterator[Arrays] | None = None) -> dict[str, float]:
        spec = self.spec
        outputs: list[Tensor] = []
        for _ in range(count):
            self._test_if_due()
            outputs = self._accumulate_gradients(batches)
            rate, self._steps_down = learning_rate(spec, self.iteration, self._steps_down)
            if spec.display and self.iteration % spec.display == 0:
                self._display(outputs, rate)
            self._updater.apply(rate, self.iteration)
            self.iteration += 1
            if spec.snapshot and self.iteration % spec.snapshot == 0:
                self.snapshot()
        named = zip(self.net.outputs, self._summed(outputs), strict=False)
        return {name: float(output) for name, output in named if output.numel() == 1}

    @explaining_full_gpu()
    def finish(self) -> None:
        if self.spec.snapshot_after_train and (not self.spec.snapshot or self.iteration % self.spec.snapshot):
            self.snapshot()
        self._test_if_due()
        self._say("Optimization Done.")

    @explaining_full_gpu()
    def snapshot(self) -> None:
        if self.processes.rank:
            return
        stem = f"{self._prefix}_iter_{self.iteration}"
        suffix = ".h5" if enum_name(self.spec, "snapshot_format") == "HDF5" else ""
        weights = f"{stem}.caffemodel{suffix}"
        self._say(f"Snapshotting to {weights}")
        write_weights(Path(weights), self.get_weights())
        history = [*map(to_numpy, self._updater.history)]
        state = SolverState(self.iteration, weights, self._steps_down, history)
        write_state(Path(f"{stem}.solverstate{suffix}"), state)

    @explaining_full_gpu()
    def restore(self, state: Path) -> None:
        saved = read_state(state)
        history = self._updater.history
        if [array.size for array in saved.history] != [tensor.numel() for tensor in history]:
            raise PoseboxError(f"{state}: its history is not that of this net and type of solver")
        weights = read_weights(Path(saved.weights), self._train_net)
        self.set_weights(fit_weights(weights, self.param_shapes, saved.weights))
        for tensor, array in zip(history, saved.history, strict=True):
            tensor.copy_(to_tensor(array.reshape(tensor.shape), self.device))
        self.iteration = saved.iteration
        self._steps_down = saved.current_step
        self._restart_clock()
        self.net.seek(self.iteration * self.spec.iter_size)

    def get_weights(self) -> Weights:
        return self.net.get_weights()

    def set_weights(self, weights: Weights) -> None:
        self.net.set_weights(weights)
        if self._replay:
            self._replay.forget()

    def close(self) -> None:
        for net in (self.net, *self._tests):
            net.close()
        self._shared = None
        self._replay = None
        self._log.close()
