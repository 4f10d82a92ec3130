"""The benchmarks that have Make targets. A new one is a reader, a line in BENCHMARKS and a TOML file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from posebox.datasets import (
    buffy,
    cuhk03,
    demo,
    demo_scenes,
    everyday,
    flic,
    footage,
    inria,
    inria_people,
    lsp,
    market,
    market_joints,
    mixing,
    own,
    own_crops,
    viper,
)
from posebox.datasets.records import PoseSet, ReidSet, Scene, Splits, Subject
from posebox.datasets.source import Source
from posebox.errors import PoseboxError
from posebox.formats.joints import BODY


@dataclass(frozen=True)
class Reading:
    """What a reader may need: where the sets are, and the experiment's choices among their labels."""

    source: Source
    paths: Mapping[str, Path]  # by Make variable
    data: Path  # where a set is looked for if its variable is not given
    scratch: Path  # for what is unpacked
    settings: Any  # the experiment's
    joints: tuple[str, ...] = ()  # the skeleton's
    split: int = 1
    multi_query: bool = False
    sets: tuple[str, ...] = ()  # those that are wanted, of a benchmark that mixes several

    def root(self, source: Source | None = None) -> Path:
        """The top folder of the benchmark's own set, or of another that it needs."""
        source = source or self.source
        return source.require(self.paths.get(source.variable), self.data, self.scratch)

    def scenes(self) -> Path:
        """The folder of person-free images, which may be any folder."""
        source = inria.SOURCE
        return source.find(self.paths.get(source.variable), self.data, self.scratch) or self.root(source)


@dataclass(frozen=True)
class Benchmark:
    """A data set, and how it is scored."""

    name: str
    task: str  # pose, body, people or reid
    source: Source
    read: Callable[[Reading], PoseSet | ReidSet | dict[str, Splits]]
    protocol: str  # a name in PROTOCOLS, in the task's evaluation.py
    trained_on: str = ""  # the benchmark whose experiments and models it uses, if it trains none

    @property
    def trainer(self) -> str:
        """The benchmark that trains this one's models."""
        return self.trained_on or self.name

    @property
    def is_own(self) -> bool:
        """Whether its data is a user's."""
        return not self.source.names


def _read_lsp(reading: Reading) -> PoseSet:
    labels = reading.settings.data
    data = lsp.read(reading.root(), labels.person_centric)
    if not labels.extended:
        return data
    more = lsp.read_extended(reading.root(lsp.EXTENDED), labels.person_centric)
    return replace(data, train=[*data.train, *filter(lsp.has_torso, more)])


def _read_buffy(reading: Reading) -> PoseSet:
    """A person's labels are the ends of their six sticks."""
    data = buffy.read(reading.root())[0]
    pairs = zip(data.people, data.sticks, strict=True)
    return PoseSet(
        [], [replace(person, joints=sticks.reshape(-1, 2)) for person, sticks in pairs], data.caveat
    )


def _read_pedestrians(reading: Reading) -> PoseSet:
    crops = market.read(reading.root())
    return market_joints.read(reading.root(market_joints.SOURCE), crops)


def _read_own(reading: Reading) -> PoseSet:
    labels = reading.settings.data
    files = [Path(labels.train), Path(labels.test)]
    train, test = (own.read(file, Path(labels.images or file.parent), reading.joints) for file in files)
    seen = len({person.image for person in train} & {person.image for person in test})
    return PoseSet(train, test, f"{seen} test images are also in the training set" if seen else "")


def _read_market(reading: Reading) -> ReidSet:
    return market.read(reading.root(), reading.multi_query)


def _read_cuhk03(reading: Reading) -> ReidSet:
    choice = reading.settings.split
    whole = cuhk03.Cuhk03.read(reading.root(), choice.boxes, reading.scratch)
    return whole.classic(reading.split) if choice.protocol == "classic" else whole.newer()


def _read_own_crops(reading: Reading) -> ReidSet:
    if reading.source.variable not in reading.paths:
        raise PoseboxError(
            "set CROPS to a folder with a folder for each person, or a CSV of path, person, camera"
        )
    return own_crops.read(reading.paths[reading.source.variable], reading.settings.split.held_out)


def _read_scenes(reading: Reading) -> dict[str, Splits[Scene]]:
    readers = {
        "stanford40": lambda: everyday.read_boxes(reading.root()),
        "inria": lambda: inria_people.read(reading.root(inria_people.SOURCE)),
        "lspet": lambda: mixing.extended_scenes(reading.root(lsp.EXTENDED)),
        "empty": lambda: mixing.empty_scenes(reading.scenes()),
    }
    return {name: readers[name]() for name in reading.sets}


def _read_nobodies(reading: Reading) -> Splits[Subject]:
    scenes = mixing.empty_scenes(reading.scenes())
    train = mixing.nobodies(scenes.train, each=4)
    if "stanford40" in reading.sets:
        train += mixing.nobodies(everyday.read_boxes(reading.root()).train, each=2)
    return Splits(train, mixing.nobodies(scenes.validation, each=1), [])


def _read_own_subjects(reading: Reading) -> Splits[Subject]:
    labels = reading.settings.data
    file = Path(labels.train)
    people = own.read(file, Path(labels.images or file.parent), BODY, partial=True)
    return Splits([mixing.as_subject(person, BODY) for person in people], [], [])


def _read_subjects(reading: Reading) -> dict[str, Splits[Subject]]:
    readers = {
        "stanford40": lambda: mixing.everyday_subjects(reading.root()),
        "lsp": lambda: mixing.lsp_subjects(reading.root(lsp.SOURCE)),
        "lspet": lambda: mixing.extended_subjects(reading.root(lsp.EXTENDED)),
        "flic": lambda: mixing.flic_subjects(reading.root(flic.SOURCE)),
        "empty": lambda: _read_nobodies(reading),
        "own": lambda: _read_own_subjects(reading),
    }
    return {name: readers[name]() for name in reading.sets}


def _read_demo_subjects(reading: Reading) -> dict[str, Splits[Subject]]:
    scenes = demo_scenes.read(reading.root(demo_scenes.SOURCE))["empty"]
    return {
        "figures": mixing.lsp_subjects(reading.root()),
        "empty": Splits(mixing.nobodies(scenes.train, each=1), [], []),
    }


BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("lsp", "pose", lsp.SOURCE, _read_lsp, "lsp"),
        Benchmark("flic", "pose", flic.SOURCE, lambda reading: flic.read(reading.root()), "flic"),
        Benchmark("buffy", "pose", buffy.SOURCE, _read_buffy, "buffy", trained_on="flic"),
        Benchmark("pedestrian", "pose", market.SOURCE, _read_pedestrians, "pedestrian"),
        Benchmark("own", "pose", own.SOURCE, _read_own, "own"),
        Benchmark("demo-pose", "pose", demo.POSE_SOURCE, _read_lsp, "lsp"),
        Benchmark("people", "people", everyday.SOURCE, _read_scenes, "people"),
        Benchmark("body", "body", everyday.SOURCE, _read_subjects, "body"),
        Benchmark(
            "demo-people",
            "people",
            demo_scenes.SOURCE,
            lambda reading: demo_scenes.read(reading.root()),
            "people",
        ),
        Benchmark("demo-body", "body", demo.POSE_SOURCE, _read_demo_subjects, "body"),
        Benchmark("market", "reid", market.SOURCE, _read_market, "market"),
        Benchmark("cuhk03", "reid", cuhk03.SOURCE, _read_cuhk03, "cuhk03"),
        Benchmark(
            "viper", "reid", viper.SOURCE, lambda reading: viper.read(reading.root()), "viper", "market"
        ),
        Benchmark("own-reid", "reid", own_crops.SOURCE, _read_own_crops, "market"),
        Benchmark("demo-reid", "reid", demo.REID_SOURCE, _read_market, "market"),
    )
}
# Every set that a Make variable can point at, by that variable.
SOURCES = {
    source.variable: source
    for source in (
        *(each.source for each in BENCHMARKS.values()),
        lsp.EXTENDED,
        inria.SOURCE,
        inria_people.SOURCE,
        footage.SOURCE,
        market_joints.SOURCE,
    )
    if source.variable and not source.generated
}
