"""The benchmarks' results as Markdown tables."""

from collections.abc import Sequence

from posebox.report.tables import Result, markdown


def stage_table(results: Sequence[Result]) -> str:
    """Each stage's time and memory, beside its peer's time."""
    lines = [["stage", "through", "input", "peer", "target", "seconds", "peak MB", "peer's", "ratio", "met"]]
    for row in (row for result in results for row in result["rows"]):
        own, peer = row["seconds"], row["peer_seconds"]
        figures = [
            f"{own:.3g}",
            f"{row['peak_mb']:,.0f}",
            *([f"{peer:.3g}", f"{peer / own:.2f}"] if peer else ["", ""]),
        ]
        met = ("yes" if row["met"] else "NO") if row["target"] else ""
        lines.append([*(row[column] for column in lines[0][:5]), *figures, met])
    return f"{markdown(lines, 5)}\n\nOn {results[0]['hardware']}, with {results[0]['images']} images."
