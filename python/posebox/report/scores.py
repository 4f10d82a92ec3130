"""Results side by side: their tables beside the papers', how they differ, and what a reader must know."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from posebox.formats.results import Result
from posebox.report import published
from posebox.report.changes import list_changes
from posebox.report.tables import Report, Table, pose_tables

Named = Mapping[str, Result]


def _labels(result: Result) -> dict:
    return result.training.settings.get("data", {})


def row_name(result: Result) -> str:
    """The experiment, and all that sets this run of it apart."""
    training = result.training
    benchmark, _, experiment = training.experiment.rpartition("/")
    notes = [f"shipped {benchmark}" if result.shipped else result.name or experiment]
    notes += [text for text in training.overrides if not (result.seeds and text.startswith("seed="))]
    if training.iterations != training.full_iterations:
        notes.append(f"{training.iterations} of {training.full_iterations} iterations")
    notes += [name.replace("_", "-") for name in ("extended", "person_centric") if _labels(result).get(name)]
    if result.seeds:
        notes.append(f"mean of {len(result.seeds)} seeds")
    if result.evaluation.precision != "float32":
        notes.append(result.evaluation.precision)
    if result.partial:
        notes.append("PARTIAL")
    return ", ".join(notes)


def name_results(results: Sequence[Result]) -> dict[str, Result]:
    """By the names of their rows. Namesakes are numbered. A result that holds runs gives those."""
    if results[0].runs:
        results = [replace(run, name=name) for name, run in results[0].runs.items()]
    totals = Counter(map(row_name, results))
    seen: Counter[str] = Counter()
    named = {}
    for result in results:
        name = row_name(result)
        seen[name] += 1
        named[f"{name} #{seen[name]}" if totals[name] > 1 else name] = result
    return named


def _reid_table(named: Named) -> Table:
    first = next(iter(named.values()))
    rows = {f"{name} ({row})": cells for name, each in named.items() for row, cells in each.scores.items()}
    spreads = {f"{name} ({row})": cells for name, each in named.items() for row, cells in each.spread.items()}
    if not first.protocol.startswith("labeled") and "767" not in first.protocol:  # the paper has neither
        cited = [row for each in named.values() for row in each.training.settings.get("paper_rows", [])]
        return Table(_title(first), {**rows, **published.reid_rows(first.set, cited, rows)}, 2, spreads)
    return Table(_title(first), rows, 2, spreads)


def _title(result: Result) -> str:
    return result.protocol.capitalize() or "Single query"


def _summary(scores: Mapping[str, Mapping]) -> dict:
    """A run's own descriptor, and its classifier's."""
    own = next(iter(scores.values()), {})
    row = {column: own.get(column) for column in ("rank1", "rank5", "map")}
    return row | {f"fc {column}": scores.get("fc", {}).get(column) for column in ("rank1", "map")}


def _runs_tables(named: Named) -> list[Table]:
    rows = {name: _summary(run.scores) for name, run in named.items()}
    spreads = {name: _summary(run.spread) for name, run in named.items()}
    name, full = next(iter(named.items()))
    return [Table(_title(full), rows, 1, spreads), _reid_table({name: full})]


def _agreement_tables(named: Named) -> list[Table]:
    last = [*named.values()][-1].scores
    rows = {name: each.scores["pckh"] for name, each in named.items()}
    spreads = {name: each.spread.get("pckh", {}) for name, each in named.items()}
    return [
        Table("PCKh", rows | {"one constant pose": last["constant_pckh"]}, 1, spreads),
        Table("Confidence", last["by_confidence"], 1),
        Table("Legs cut off", last["cut_off"], 2),
    ]


def _titled_tables(named: Named) -> list[Table]:
    """Of results whose scores are named by their tables' titles, as a detector's are."""
    tables = []
    for title in dict.fromkeys(title for each in named.values() for title in each.scores):
        rows = {name: each.scores[title] for name, each in named.items() if title in each.scores}
        tables.append(
            Table(title, rows, 1, {name: each.spread.get(title, {}) for name, each in named.items()})
        )
    return tables


def _tables(first: Result, named: Named) -> list[Table]:
    paper = "" if _labels(first).get("person_centric") else first.set
    if first.ablations:
        rows = {f"{name}: {row}": pcp for name, each in named.items() for row, pcp in each.ablations.items()}
        if paper == "lsp":
            rows |= {f"{published.POSE_AUTHORS}: {row}": pcp for row, pcp in published.ABLATIONS.items()}
        return [Table("Strict PCP", rows, 1)]
    if first.runs:
        return _runs_tables(named)
    if "pckh" in first.scores:
        return _agreement_tables(named)
    if "pcp" in first.scores:
        scores = {name: each.scores for name, each in named.items()}
        return [*pose_tables(scores, paper, {name: each.spread for name, each in named.items()}).tables]
    if first.images:
        return _titled_tables(named)
    return [_reid_table(named)]


def tabulate_results(results: Sequence[Result]) -> Report:
    """The scores of some results of one kind, beside the paper's."""
    named = name_results(results)
    notes = [f"Not a benchmark's score: {each.partial}." for each in results if each.partial]
    notes += [f"{name}: {note}." for name, each in named.items() for note in each.training.notes]
    if any(each.seeds for each in named.values()):
        notes.append("After ± is the standard deviation over the seeds.")
    return Report(_tables(results[0], named), list(dict.fromkeys(notes)))


def _difference_table(named: Named, decimals: int) -> Table:
    """Of each result's first table of scores, which for re-identification is its own descriptor's."""
    (first, base), *others = ((name, next(iter(each.scores.values()))) for name, each in named.items())
    rows = {
        name: {column: scores[column] - base[column] for column in base if scores.get(column) is not None}
        for name, scores in others
    }
    return Table(f"Difference from {first}", rows, decimals, signed=True)


def compare_results(results: Sequence[Result]) -> Report:
    """`tabulate_results`, with each run's differences from the first, and what was changed to get them."""
    report = tabulate_results(results)
    named = name_results(results)
    if len(named) < 2 or results[0].ablations:
        return report
    (first, base), *others = named.items()
    notes = []
    for name, result in others if not results[0].runs else ():
        changes = [f"{name} differs from {first} in its {change}." for change in list_changes(base, result)]
        notes += changes or [f"No difference is recorded between how {name} and {first} were trained."]
    return Report(
        [*report.tables, _difference_table(named, report.tables[0].decimals)], [*notes, *report.notes]
    )
