"""One line of the stages' benchmark, and the two ways of measuring it: in this process, and as a command."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from posebox.errors import PoseboxError

ROOT = Path(__file__).parents[1]
POSEBOX = (sys.executable, "-m", "posebox.tools.cli")
Work = Callable[[], object]
# A child inherits its parent's peak memory, so a command is started from a process that has none.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(json.dumps([time.perf_counter() - start, peak]))
sys.exit(status)
"""


@dataclass
class Row:
    """`ratio` is the peer's seconds over ours. A row meets its target unless `met` says otherwise."""

    stage: str
    through: str  # make, command or API
    input: str
    seconds: float
    peak_mb: float
    peer: str = ""
    peer_seconds: float | None = None
    target: str = ""
    met: bool = True

    def needs(self, target: str, met: bool) -> "Row":
        """The same, with a further target."""
        self.target = "; ".join(filter(None, (self.target, target)))
        self.met = self.met and bool(met)
        return self

    def needs_ratio(self, ratio: float) -> "Row":
        """The same, if it must be so many times as fast as its peer."""
        return self.needs(f"{ratio:g} times", (self.peer_seconds or 0) >= ratio * self.seconds)


@dataclass
class Standing:
    """One model's line in the table of peers."""

    task: str
    model: str
    milliseconds: float  # of CPU time for each file; 0 if it was not timed
    scores: dict[str, float]


@dataclass
class Race:
    """Ours beside some peers, within this process."""

    stage: str
    input: str
    ours: Work
    peers: Mapping[str, Work] = field(default_factory=dict)
    rounds: int = 3
    warm: bool = True  # whether each has a first turn that is not timed

    def rows(self) -> list[Row]:
        """One for each peer. The peak memory is the process's during our turns."""
        from workloads import race

        peaks = []

        def ours() -> None:
            Path("/proc/self/clear_refs").write_text("5")  # Linux then forgets the peak so far
            self.ours()
            peaks.append(int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024)

        times = race({"": ours, **self.peers}, self.rounds, self.warm)
        own = (self.stage, "API", self.input, times.pop(""), peaks[-1])
        return [Row(*own, peer, seconds) for peer, seconds in times.items()] or [Row(*own)]


def time_command(
    command: Sequence[object], rounds: int = 1, before: Work = lambda: None
) -> tuple[float, float]:
    """The median seconds and the peak megabytes of a command, from a cold process each time."""
    runs = []
    for _ in range(rounds):
        before()
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
            capture_output=True,
            text=True,
            cwd=ROOT,
        )
        if done.returncode:
            raise PoseboxError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
        runs.append(json.loads(done.stdout))
    return statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)
