"""Running a resolved solver to its end: progress, snapshots and resuming, the same on every engine."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from posebox.engines.feeding import Feed
from posebox.engines.interface import Solver, load_engine
from posebox.engines.launch import rank
from posebox.errors import PoseboxError
from posebox.formats.files import read_record, require_space, write_record
from posebox.formats.prototxt import Message, read_prototxt
from posebox.formats.weights import fit_weights, read_weights
from posebox.progress import log, track

KEPT_SNAPSHOTS = 2
LOG = "train.log"


class Snapshots:
    """The snapshots that are known to be whole, oldest first, and the training time that they hold."""

    def __init__(self, solver: Message, on_add: Callable[[], None]) -> None:
        self._on_add = on_add
        self._prefix = Path(solver.get("snapshot_prefix"))
        self._suffix = ".h5" if solver.get("snapshot_format") == "HDF5" else ""
        self._record = self._prefix.with_name("snapshots.json")
        saved = read_record(self._record, "a list of snapshots") if self._record.exists() else {}
        self.iterations: list[int] = [i for i in saved.get("iterations", []) if self.state(i).exists()]
        self.seconds: float = saved["seconds"] if self.iterations else 0.0

    def weights(self, iteration: int) -> Path:
        """The caffemodel of one snapshot."""
        return Path(f"{self._prefix}_iter_{iteration}.caffemodel{self._suffix}")

    def state(self, iteration: int) -> Path:
        """The solver state of one snapshot."""
        return Path(f"{self._prefix}_iter_{iteration}.solverstate{self._suffix}")

    def add(self, iteration: int) -> None:
        """Record a finished snapshot, then delete all but the last few."""
        self.iterations = [*self.iterations, iteration][-KEPT_SNAPSHOTS:]
        write_record(self._record, {"iterations": self.iterations, "seconds": self.seconds})
        kept = tuple(f"{self._prefix.name}_iter_{each}." for each in self.iterations)
        for path in self._prefix.parent.glob(f"{self._prefix.name}_iter_*"):
            if not path.name.startswith(kept):
                path.unlink()
        self._on_add()


def _run(solver: Solver, settings: Message, snapshots: Snapshots, iteration: int, feed: Feed | None) -> None:
    """Step in bursts of about a second, stopping at each snapshot to record it."""
    last, interval, burst = settings.get("max_iter"), settings.get("snapshot", 0), 1
    batches = feed.batches(settings, iteration) if feed else None
    with track(None, "training", last, iteration) as bar:
        while iteration < last:
            stop = min(last, (iteration // interval + 1) * interval) if interval else last
            count, start = min(burst, stop - iteration), time.perf_counter()
            outputs = solver.step(count, batches)
            seconds = time.perf_counter() - start
            iteration, burst = iteration + count, max(1, int(count / seconds))
            snapshots.seconds += seconds
            if not all(map(math.isfinite, outputs.values())):
                raise PoseboxError(
                    f"{settings.file}: the loss is not finite at iteration {iteration}; try a lower base_lr. "
                    "Earlier snapshots are kept."
                )
            bar.set_postfix(outputs, refresh=False)
            bar.update(count)
            if iteration == last:
                solver.finish()
            if iteration == stop and rank() == 0:
                snapshots.add(iteration)


def train(
    path: Path,
    engine: str,
    initial: Path | None = None,
    mixed: bool = False,
    on_snapshot: Callable[[], None] = lambda: None,
    feed: Feed | None = None,
) -> tuple[Path, float]:
    """Train from the last whole snapshot, or from `initial` weights. Gives the caffemodel and the seconds."""
    settings = read_prototxt(path)
    snapshots = Snapshots(settings, on_snapshot)
    iteration = max(snapshots.iterations, default=0)
    if iteration < settings.get("max_iter"):
        log.info("Log: %s", path.with_name(LOG))
        with closing(load_engine(engine).open_solver(path, path.with_name(LOG), mixed)) as solver:
            size = 4 * sum(math.prod(shape) for shapes in solver.param_shapes.values() for shape in shapes)
            require_space(path.parent, 2 * size * (KEPT_SNAPSHOTS + 1), "training, for its snapshots,")
            if iteration:
                log.info("Resuming at iteration %d", iteration)
                solver.restore(snapshots.state(iteration))
            elif initial:
                solver.set_weights(fit_weights(read_weights(initial), solver.param_shapes, initial))
            _run(solver, settings, snapshots, iteration, feed)
    return snapshots.weights(settings.get("max_iter")), snapshots.seconds
