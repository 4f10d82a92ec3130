"""Caffe's solver loop on PyTorch: the same order of tests, steps, log lines and snapshots."""

import os
import secrets
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from posebox.engines.analysis.solver import SolverSpec
from posebox.engines.devices import choose_device, solver_device
from posebox.engines.pytorch.device import Team
from posebox.engines.pytorch.network import TorchNetwork, to_numpy, to_tensor
from posebox.engines.pytorch.updates import Updater, learning_rate
from posebox.errors import PoseboxError
from posebox.formats.prototxt import read_prototxt
from posebox.formats.schema import enum_name
from posebox.formats.solver_state import SolverState, read_state, write_state
from posebox.formats.training_log import log_line, output_line
from posebox.formats.weights import Weights, fit_weights, read_weights, write_weights


class TorchSolver:
    """With `mixed`, convolutions and matrix products run in bfloat16; weights and updates stay float32."""

    def __init__(self, path: Path, log: Path, mixed: bool = False, device: str | None = None) -> None:
        solver = SolverSpec.of(read_prototxt(path))
        self.spec = spec = solver.spec
        wanted = solver_device(solver.source, device)
        self.device = torch.device(choose_device(wanted))
        self.team, self._mixed = Team.join(self.device), mixed
        seed = spec.random_seed
        if seed < 0:  # unseeded, but every process must draw the same weights
            seed = int(self.team.total(torch.tensor(secrets.randbits(31), device=self.device)))
        self._train_net = solver.train_net()
        self.net, *self._tests = (
            TorchNetwork(net, wanted, "TEST" if index else "TRAIN", (seed, index), self.team)
            for index, net in enumerate([self._train_net, *solver.test_nets()])
        )
        self.param_shapes = self.net.param_shapes
        self._updater = Updater(spec, solver.rule, {p: self.net.tensor(p) for p in self.net.plan.params})
        self._prefix = spec.snapshot_prefix or str(path.with_suffix(""))
        self.iteration = self._steps_down = 0
        self._losses: deque[Tensor] = deque(maxlen=spec.average_loss)
        self._log = (log if self.team.rank == 0 else Path(os.devnull)).open(
            "a", buffering=1, encoding="utf-8"
        )
        self._say(f"Solving {path} with PyTorch {torch.__version__} on {self.team.size} x {self.device.type}")
        self._shown = (time.perf_counter(), 0)

    def _say(self, text: str) -> None:
        self._log.write(log_line(text))

    def _pass(self, net: TorchNetwork, inputs: dict[str, np.ndarray]) -> tuple[list[Tensor], Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._mixed):
            return net.run(inputs, net.outputs)

    def _whole(self, outputs: list[Tensor]) -> list[Tensor]:
        """Each process holds a share of a scalar output."""
        return [each.detach() if each.dim() else self.team.total(each.detach()) for each in outputs]

    def _report(self, phase: str, net: TorchNetwork, outputs: list[Tensor]) -> None:
        weights = {
            t: w for node in net.plan.nodes for t, w in zip(node.layer.tops, node.loss_weights, strict=True)
        }
        values = [
            (n, v) for n, each in zip(net.outputs, outputs, strict=True) for v in each.flatten().tolist()
        ]
        for index, (name, value) in enumerate(values):
            self._say(output_line(phase, index, name, value, weights[name]))

    @torch.no_grad()
    def _test_if_due(self) -> None:
        spec = self.spec
        if (
            not self._tests
            or self.iteration % spec.test_interval
            or not (self.iteration or spec.test_initialization)
        ):
            return
        done = self.iteration // spec.test_interval - (not spec.test_initialization)
        for index, (net, passes) in enumerate(zip(self._tests, spec.test_iter, strict=True)):
            self._say(f"Iteration {self.iteration}, Testing net (#{index})")
            net.share_weights(self.net)
            net.seek(done * passes)  # as in Caffe, each test reads on from where the last one stopped
            columns = zip(*(self._pass(net, {})[0] for _ in range(passes)), strict=True)
            self._report("Test", net, self._whole([torch.stack(each).float().mean(0) for each in columns]))

    def _display(self, outputs: list[Tensor], rate: float) -> None:
        (since, first), now = self._shown, time.perf_counter()
        self._shown = (now, self.iteration)
        speed = (
            f"{(self.iteration - first) / (now - since):g} iter/s, {now - since:g}s/{self.spec.display} iters"
        )
        loss = float(self.team.total(torch.stack(list(self._losses)).mean()))
        self._say(f"Iteration {self.iteration} ({speed}), loss = {loss:g}")
        self._report("Train", self.net, outputs)
        self._say(f"Iteration {self.iteration}, lr = {rate:g}")

    def step(self, count: int, batches: Iterator[dict[str, np.ndarray]] | None = None) -> dict[str, float]:
        spec = self.spec
        outputs: list[Tensor] = []
        for _ in range(count):
            self._test_if_due()
            losses = []
            for _ in range(spec.iter_size):
                with torch.enable_grad():
                    outputs, loss = self._pass(self.net, next(batches) if batches else {})
                if loss.requires_grad:
                    loss.backward()
                losses.append(loss.detach())
            self._losses.append(torch.stack(losses).mean())
            outputs = self._whole(outputs)
            rate, self._steps_down = learning_rate(spec, self.iteration, self._steps_down)
            if spec.display and self.iteration % spec.display == 0:
                self._display(outputs, rate)
            gradients = self._updater.gradients()
            self.team.add_up(gradients)
            self._updater.apply(gradients, rate, self.iteration)
            self.iteration += 1
            if spec.snapshot and self.iteration % spec.snapshot == 0:
                self.snapshot()
        return {
            name: float(each)
            for name, each in zip(self.net.outputs, outputs, strict=False)
            if each.numel() == 1
        }

    def finish(self) -> None:
        if self.spec.snapshot_after_train and (not self.spec.snapshot or self.iteration % self.spec.snapshot):
            self.snapshot()
        self._test_if_due()
        self._say("Optimization Done.")

    def snapshot(self) -> None:
        if self.team.rank == 0:
            stem, suffix = (
                f"{self._prefix}_iter_{self.iteration}",
                ".h5" * (enum_name(self.spec, "snapshot_format") == "HDF5"),
            )
            weights, history = f"{stem}.caffemodel{suffix}", [*map(to_numpy, self._updater.history)]
            self._say(f"Snapshotting to {weights}")
            write_weights(Path(weights), self.get_weights())
            write_state(
                Path(f"{stem}.solverstate{suffix}"),
                SolverState(self.iteration, weights, self._steps_down, history),
            )

    def restore(self, state: Path) -> None:
        saved, history = read_state(state), self._updater.history
        if [array.size for array in saved.history] != [tensor.numel() for tensor in history]:
            raise PoseboxError(f"{state}: its history is not that of this net and type of solver")
        weights = read_weights(Path(saved.weights), self._train_net)
        self.set_weights(fit_weights(weights, self.param_shapes, saved.weights))
        for tensor, array in zip(history, saved.history, strict=True):
            tensor.copy_(to_tensor(array.reshape(tensor.shape), self.device))
        self.iteration, self._steps_down = saved.iteration, saved.current_step
        self._shown = (time.perf_counter(), self.iteration)
        self.net.seek(self.iteration * self.spec.iter_size)

    def get_weights(self) -> Weights:
        return self.net.get_weights()

    def set_weights(self, weights: Weights) -> None:
        self.net.set_weights(weights)

    def close(self) -> None:
        for net in (self.net, *self._tests):
            net.close()
        self._log.close()
