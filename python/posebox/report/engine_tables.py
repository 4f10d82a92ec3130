"""A net's layers, and the engines' benchmark, as Markdown tables."""

from collections.abc import Sequence
from math import prod

from posebox.engines.analysis.layer import show
from posebox.engines.analysis.plan import Plan
from posebox.report.tables import Timings, markdown

UNRESTRICTED = "caffe_unrestricted"  # Caffe with its BLAS left free, on a machine that restricts it


def net_table(plan: Plan) -> str:
    """Each layer's tops, with their shapes, and its parameters and multiply-adds."""
    lines = [["layer", "type", "tops", "parameters", "multiply-adds"]]
    for node in plan.nodes:
        tops = ", ".join(f"{n} [{show(s)}]" for n, s in zip(node.layer.tops, node.sizes.tops, strict=True))
        counts = (sum(prod(param.shape) for param in node.params), node.sizes.multiply_adds)
        lines.append([node.layer.name, node.layer.type, tops, *(f"{n:,}" if n else "" for n in counts)])
    parameters = sum(prod(param.shape) for param in plan.params)
    multiply_adds = sum(node.sizes.multiply_adds for node in plan.nodes)
    lines.append(["total, for one batch", "", "", f"{parameters:,}", f"{multiply_adds:,}"])
    return markdown(lines, text_columns=3)


def _bench_line(row: Timings, rounds: int) -> dict[str, str]:
    """The cells of one row, by their headings. A contender that did not run has empty cells."""
    rates = row["samples_per_second"]

    def rate(who: str) -> str:
        return f"{rates[who]:.3g}" if who in rates else ""

    def ratio(peer: str) -> str:
        return f"{rates['torch'] / rates[peer]:.2f}" if peer in rates else ""

    return {
        "net": row["net"],
        "task": row["task"],
        "batch": str(row["batch"]),
        "rounds": str(rounds),
        "Caffe": rate("caffe"),
        "by hand": rate("by_hand"),
        "torch": rate("torch"),
        "onnx": rate("onnx"),
        "torch / Caffe": ratio("caffe"),
        "target": f"{row['target']:g}",
        "torch / unrestricted Caffe": ratio(UNRESTRICTED),
        "torch / by hand": ratio("by_hand"),
        "met": "yes" if row["met"] else "NO",
    }


def bench_table(results: Sequence[Timings]) -> str:
    """Samples a second on each engine, and the torch engine's ratios."""
    lines = [_bench_line(row, result["rounds"]) for result in results for row in result["rows"]]
    headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    table = markdown([headings, *([line[heading] for heading in headings] for line in lines)], 2)
    return f"{table}\n\nSamples a second, the median of the rounds, on {results[0]['hardware']}."
