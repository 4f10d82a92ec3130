"""The benchmarks' results as Markdown tables."""

from collections.abc import Sequence

from posebox.report.tables import Timings, markdown


def _conditions(results: Sequence[Timings]) -> str:
    return f"On {results[0]['hardware']}, with {results[0]['images']} images."


def stage_table(results: Sequence[Timings]) -> str:
    """Each stage's time and memory, beside the time of what it is compared with."""
    lines = [
        [
            "stage",
            "through",
            "input",
            "compared with",
            "target",
            "our s",
            "peak MB",
            "its s",
            "speed-up",
            "met",
        ]
    ]
    for row in (row for result in results for row in result["rows"]):
        ours = row["seconds"]
        theirs = row["peer_seconds"]
        line = [row[column] for column in ("stage", "through", "input", "peer", "target")]
        line += [f"{ours:.3g}", f"{row['peak_mb']:,.0f}"]
        line += [f"{theirs:.3g}", f"{theirs / ours:.3g}"] if theirs else ["", ""]
        met = "yes" if row["met"] else "NO"
        lines.append([*line, met if row["target"] else ""])
    return f"{markdown(lines, 5)}\n\n{_conditions(results)}"


def peer_table(results: Sequence[Timings]) -> str:
    """The accuracy and the time of our models and of others'."""
    lines = [["task", "model", "scores", "ms a file"]]
    for standing in (each for result in results for each in result.get("standings", ())):
        scores = "; ".join(f"{name} {score:.1f}" for name, score in standing["scores"].items())
        time = f"{standing['milliseconds']:.1f}" if standing["milliseconds"] else ""
        lines.append([standing["task"], standing["model"], scores, time])
    return f"{markdown(lines, 3)}\n\n{_conditions(results)}"
