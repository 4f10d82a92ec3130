"""The benchmarks' results as Markdown tables."""

from collections.abc import Sequence

from posebox.report.tables import Result, markdown


def bench_table(results: Sequence[Result]) -> str:
    """Samples a second on each engine, and the torch engine's ratios."""
    lines = [
        [
            "net",
            "task",
            "batch",
            "rounds",
            "Caffe",
            "by hand",
            "torch",
            "to Caffe",
            "target",
            "to by hand",
            "met",
        ]
    ]
    for result in results:
        for row in result["rows"]:
            caffe, by_hand, torch = map(row["samples_per_second"].get, ("caffe", "by_hand", "torch"))
            what = [row["net"], row["task"], str(row["batch"]), str(result["rounds"])]
            rates = [f"{rate:.3g}" if rate else "" for rate in (caffe, by_hand, torch)]
            ratios = [
                f"{torch / caffe:.2f}",
                f"{row['target']:g}",
                f"{torch / by_hand:.2f}" if by_hand else "",
            ]
            lines.append([*what, *rates, *ratios, "yes" if row["met"] else "NO"])
    return f"{markdown(lines, 2)}\n\nSamples a second, the median of the rounds, on {results[0]['hardware']}."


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
