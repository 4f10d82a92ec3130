"""A net's layers, and the engines' benchmark, as Markdown tables."""

from collections.abc import Sequence
from math import prod

from posebox.engines.analysis.layer import show
from posebox.engines.analysis.plan import Plan
from posebox.report.tables import Result, markdown


def net_table(plan: Plan) -> str:
    """Each layer's tops, with their shapes, and its parameters and multiply-adds."""
    lines = [["layer", "type", "tops", "parameters", "multiply-adds"]]
    for node in plan.nodes:
        tops = ", ".join(f"{n} [{show(s)}]" for n, s in zip(node.layer.tops, node.sizes.tops, strict=True))
        counts = (sum(prod(param.shape) for param in node.params), node.sizes.multiply_adds)
        lines.append([node.layer.name, node.layer.type, tops, *(f"{n:,}" if n else "" for n in counts)])
    totals = sum(prod(param.shape) for param in plan.params), sum(n.sizes.multiply_adds for n in plan.nodes)
    return markdown([*lines, ["total, for one batch", "", "", *(f"{n:,}" for n in totals)]], text_columns=3)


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
