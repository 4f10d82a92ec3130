"""Running a resolved solver to its end: progress, snapshots and resuming, the same on every engine."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from posebox.engines.devices import solver_device, trains_on_gpu
from posebox.engines.feeding import Arrays, Feed
from posebox.engines.interface import Solver, load_engine
from posebox.engines.launch import from_first_process, rank
from posebox.engines.machine import hardware
from posebox.errors import PoseboxError, reading
from posebox.formats.files import read_record, require_space, write_record
from posebox.formats.prototxt import Message, read_prototxt
from posebox.formats.weights import fit_weights, read_weights
from posebox.progress import log, track

KEPT_SNAPSHOTS = 2
LOG = "train.log"
UNKNOWN = "not recorded"


class Paused(Exception):
    """Training reached its deadline. It carries on from the snapshot that it took at `iteration`."""

    def __init__(self, iteration: int, last: int) -> None:
        super().__init__(f"Paused at iteration {iteration} of {last}.")
        self.iteration = iteration
        self.last = last


class Span(msgspec.Struct):
    """Consecutive steps that ran in one way. A run that is resumed on another machine has several."""

    steps: int
    seconds: float
    precision: str = UNKNOWN  # "float32" or "mixed"
    hardware: str = UNKNOWN


class _Record(msgspec.Struct):
    """snapshots.json, which may have no spans."""

    iterations: list[int] = []
    seconds: float = 0.0
    spans: list[Span] = []


class Snapshots:
    """The snapshots that are known to be whole, oldest first, and the training that the newest holds."""

    def __init__(self, solver: Message, on_add: Callable[[], None] = lambda: None) -> None:
        self._on_add = on_add
        self._prefix = Path(solver.get("snapshot_prefix"))
        self._suffix = ".h5" if solver.get("snapshot_format") == "HDF5" else ""
        self._file = self._prefix.with_name("snapshots.json")
        saved = self._read()
        self.iterations = [each for each in saved.iterations if self.state(each).exists()]
        self.spans: list[Span] = []
        if self.iterations:
            self.spans = _first_steps(saved.spans or [Span(saved.iterations[-1], saved.seconds)], self.newest)

    def _read(self) -> _Record:
        if not self._file.exists():
            return _Record()
        with reading(self._file, "a list of snapshots", msgspec.ValidationError):
            return msgspec.convert(read_record(self._file, "a list of snapshots"), _Record)

    @property
    def newest(self) -> int:
        """The iteration of the newest snapshot, or 0."""
        return max(self.iterations, default=0)

    @property
    def seconds(self) -> float:
        """The time that all the steps took."""
        return sum(span.seconds for span in self.spans)

    def weights(self, iteration: int) -> Path:
        """The caffemodel of one snapshot."""
        return Path(f"{self._prefix}_iter_{iteration}.caffemodel{self._suffix}")

    def state(self, iteration: int) -> Path:
        """The solver state of one snapshot."""
        return Path(f"{self._prefix}_iter_{iteration}.solverstate{self._suffix}")

    def begin_span(self, precision: str, machine: str) -> None:
        """Make the last span one that counts steps of this kind."""
        if not self.spans or (self.spans[-1].precision, self.spans[-1].hardware) != (precision, machine):
            self.spans.append(Span(0, 0.0, precision, machine))

    def add(self, iteration: int) -> None:
        """Record a finished snapshot, then delete all but the last few."""
        self.iterations = [*self.iterations, iteration][-KEPT_SNAPSHOTS:]
        write_record(self._file, msgspec.to_builtins(_Record(self.iterations, self.seconds, self.spans)))
        kept = tuple(f"{self._prefix.name}_iter_{each}." for each in self.iterations)
        for path in self._prefix.parent.glob(f"{self._prefix.name}_iter_*"):
            if not path.name.startswith(kept):
                path.unlink()
        self._on_add()


def _first_steps(spans: list[Span], steps: int) -> list[Span]:
    """The spans of a run's first steps. They differ from all its spans if its last snapshot was deleted."""
    kept = []
    for span in spans:
        count = min(span.steps, steps)
        if count > 0:
            kept.append(Span(count, span.seconds * (count / span.steps), span.precision, span.hardware))
        steps -= count
    return kept


def read_spans(path: Path) -> list[Span]:
    """How the steps of a resolved solver have run, up to its newest snapshot."""
    return Snapshots(read_prototxt(path)).spans


def _next_snapshot(settings: Message, iteration: int) -> int:
    """The next iteration at which the solver takes a snapshot by itself."""
    interval = settings.get("snapshot", 0)
    last = settings.get("max_iter")
    return min(last, (iteration // interval + 1) * interval) if interval else last


def _run(
    solver: Solver, settings: Message, snapshots: Snapshots, batches: Iterator[Arrays] | None, deadline: float
) -> None:
    """Step in bursts of about a second, stopping at each snapshot to record it.

    Under torchrun the first process's clock decides for all, so that all pause at the same iteration.
    """
    iteration = snapshots.newest
    last = settings.get("max_iter")
    span = snapshots.spans[-1]
    burst = 1
    with track(None, "training", last, iteration) as bar:
        while iteration < last:
            stop = _next_snapshot(settings, iteration)
            count = from_first_process(min(burst, stop - iteration))
            start = time.perf_counter()
            outputs = solver.step(count, batches)
            seconds = time.perf_counter() - start
            iteration += count
            burst = max(1, int(count / seconds))
            span.steps += count
            span.seconds += seconds
            if not all(map(math.isfinite, outputs.values())):
                raise PoseboxError(
                    f"{settings.file}: the loss is not finite at iteration {iteration}; try a lower base_lr. "
                    "Earlier snapshots are kept."
                )
            bar.set_postfix(outputs, refresh=False)
            bar.update(count)
            pausing = iteration < last and from_first_process(int(time.monotonic() >= deadline))
            if iteration == last:
                solver.finish()
            elif pausing and iteration != stop:
                solver.snapshot()
            if (pausing or iteration == stop) and rank() == 0:
                snapshots.add(iteration)
            if pausing:
                raise Paused(from_first_process(iteration), last)  # the others wait for the snapshot here


def train(
    path: Path,
    engine: str,
    initial: Path | None = None,
    mixed: bool = False,
    on_snapshot: Callable[[], None] = lambda: None,
    feed: Feed | None = None,
    device: str | None = None,
    deadline: float | None = None,
) -> tuple[Path, float]:
    """Train from the last whole snapshot, or from `initial` weights. Gives the caffemodel and the seconds.

    Once `time.monotonic()` passes `deadline`, it takes a snapshot and raises Paused. It takes at least one
    step first, so that every call makes progress.
    """
    settings = read_prototxt(path)
    snapshots = Snapshots(settings, on_snapshot)
    iteration = snapshots.newest
    if iteration < settings.get("max_iter"):
        log.info("Log: %s", path.with_name(LOG))
        with closing(load_engine(engine).open_solver(path, path.with_name(LOG), mixed, device)) as solver:
            size = 4 * sum(math.prod(shape) for shapes in solver.param_shapes.values() for shape in shapes)
            require_space(path.parent, 2 * size * (KEPT_SNAPSHOTS + 1), "training, for its snapshots,")
            if iteration:
                log.info("Resuming at iteration %d", iteration)
                solver.restore(snapshots.state(iteration))
            elif initial:
                solver.set_weights(fit_weights(read_weights(initial), solver.param_shapes, initial))
            machine = hardware(engine, solver_device(settings, device))
            snapshots.begin_span("mixed" if mixed else "float32", machine)
            on_gpu = trains_on_gpu(engine, settings, device)
            batches = feed.batches(settings, iteration, on_gpu) if feed else None
            _run(solver, settings, snapshots, batches, math.inf if deadline is None else deadline)
    return snapshots.weights(settings.get("max_iter")), snapshots.seconds
