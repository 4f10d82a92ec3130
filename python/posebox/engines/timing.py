"""How fast a solver runs on this machine, found from a few steps on generated inputs."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from posebox.engines.analysis.kinds import read_layer
from posebox.engines.analysis.plan import Plan
from posebox.engines.devices import trains_on_gpu
from posebox.engines.feeding import Arrays
from posebox.engines.interface import Solver, load_engine
from posebox.engines.launch import alone
from posebox.errors import PoseboxError
from posebox.formats import netspec
from posebox.formats.prototxt import Message, write_prototxt
from posebox.formats.weights import Shape

_DATA_LAYERS = ("Data", "ImageData", "HDF5Data")
_UPDATE_FIELDS = ("type", "solver_type", "momentum", "momentum2", "weight_decay", "clip_gradients")
_MULTIPLY_ADDS = 1e10  # in the forward pass of the largest batch that is timed on a CPU
_FEWEST_ROWS = 4
_ENOUGH_SECONDS = 0.7
_MOST_TURNS = 9


class Speed(NamedTuple):
    """The seconds of one whole solver step, and of one sample's forward pass."""

    step_seconds: float
    forward_seconds: float


def _as_input(layer: Message, shapes: list[Shape]) -> Message:
    param = Message.of(shape=[Message.of(dim=list(shape)) for shape in shapes])
    return Message.of(name=layer.get("name"), type="Input", top=layer.all("top"), input_param=param)


def _with_inputs(net: Message, samples: Mapping[str, Shape]) -> Message:
    """The net with an Input layer in place of each layer that reads files."""
    layers = []
    for layer in net.all("layer"):
        if layer.get("type") in _DATA_LAYERS:
            rows = read_layer(layer, "TRAIN").param.batch_size
            layer = _as_input(layer, [(rows, *samples.get(top, ())) for top in layer.all("top")])
        layers.append(layer)
    changed = net.copy(without=["layer"])
    changed.set("layer", *layers)
    return changed


def _with_rows(net: Message, rows: int) -> Message:
    """The net with another batch size, and with the filler that takes the least time."""
    changed = net.copy()
    for layer in netspec.layers_of(changed, "Input"):
        for shape in layer.child("input_param").all("shape"):
            shape.set("dim", rows, *shape.all("dim")[1:])
    for layer in changed.all("layer"):
        for name in ("convolution_param", "inner_product_param"):
            layer.child(name).set("weight_filler", Message.of(type="xavier"))
    return changed


def _batch(net: Message, rows: int) -> Arrays:
    """Numbers from 0 to 1 are valid as pixels, as targets, and as labels, which are rounded down."""
    rng = np.random.default_rng(0)
    shapes = netspec.input_shapes(net)
    return {name: rng.random((rows, *shape[1:]), np.float32) for name, shape in shapes.items()}


def _seconds(work: Callable[[], object]) -> float:
    """The time of some work. Quick work is repeated, since its first turn is spent mostly on setting up."""
    times: list[float] = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_TURNS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


@contextmanager
def _open_solver(
    solver: Message, net: Message, engine: str, mixed: bool, device: str | None
) -> Iterator[Solver]:
    """A solver with the same update rule, which takes no snapshots and runs no tests."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        settings = Message.of(net=str(folder / "net.prototxt"), base_lr=1e-9, lr_policy="fixed")
        settings.fields += [each for each in solver.fields if each.name in (*_UPDATE_FIELDS, "solver_mode")]
        write_prototxt(folder / "net.prototxt", net)
        write_prototxt(folder / "solver.prototxt", settings)
        opened = load_engine(engine).open_solver(folder / "solver.prototxt", folder / "log", mixed, device)
        with closing(opened):
            yield opened


def _timed_rows(net: Message, rows: int) -> int:
    """As many of a batch's rows as a CPU trains on in about a second."""
    try:
        plan = Plan.of(net, "TRAIN", lambda _: [])
    except PoseboxError:  # a layer that only Caffe knows; the engine itself reports a real fault
        return min(rows, 2 * _FEWEST_ROWS)
    work = sum(node.sizes.multiply_adds for node in plan.nodes)
    return min(rows, max(_FEWEST_ROWS, int(rows * _MULTIPLY_ADDS / max(work, 1))))


def _step_seconds(solver: Solver, net: Message, timed_rows: int, rows: int) -> tuple[float, float]:
    """The two parts of a step of `rows`: what it takes whatever its batch, and what its rows take."""

    def stepping(count: int) -> Callable[[], object]:
        return partial(solver.step, 1, repeat(_batch(net, count)))

    few = rows if timed_rows == rows else timed_rows // _FEWEST_ROWS
    stepping(few)()  # the first step allocates the gradients and the history
    longer = _seconds(stepping(timed_rows))
    if timed_rows == rows:
        return 0.0, longer
    shorter = _seconds(stepping(few))
    per_row = (longer - shorter) / (timed_rows - few)
    fixed = min(max(shorter - few * per_row, 0.0), longer / 2)  # noise must not make the rows seem free
    return fixed, (longer - fixed) * rows / timed_rows


def time_solver(
    solver: Message,
    train_net: Message,
    samples: Mapping[str, Shape],
    engine: str,
    mixed: bool = False,
    device: str | None = None,
) -> Speed:
    """Time a solver with no data on disk. `samples` has one sample's shape for the Data layers' tops.

    A top that `samples` does not name is a label. On a CPU, a large batch is timed in part and scaled up.
    Under torchrun, this is the speed of one process that works alone.
    """
    net = _with_inputs(train_net, samples)
    rows = next((shape[0] for shape in netspec.input_shapes(net).values() if shape), 1)
    with alone():
        timed_rows = rows if trains_on_gpu(engine, solver, device) else _timed_rows(net, rows)
        net = _with_rows(net, timed_rows)
        with _open_solver(solver, net, engine, mixed, device) as opened:
            fixed, batch = _step_seconds(opened, net, timed_rows, rows)
        with closing(load_engine(engine).open_network(net, device)) as network:
            forward = partial(network.forward, _batch(net, timed_rows), network.outputs)
            network.forward(_batch(net, 1), network.outputs)  # fills the weights
            forward_seconds = _seconds(forward) / timed_rows
    return Speed(fixed + batch * solver.get("iter_size", 1), forward_seconds)
