"""Train and score both papers' own recipes on the torch engine, as is quickest on a GPU."""

from dataclasses import replace

from posebox.command import reporting
from posebox.pipeline.options import make_request, request_parser, run_request


@reporting()
def main() -> None:
    request = make_request(vars(request_parser(__doc__, benchmark=False).parse_args()) | {"benchmark": ""})
    overrides = ("mixed_precision=true", *request.overrides)
    request = replace(
        request, exp=request.exp or "paper", engine=request.engine or "torch", overrides=overrides
    )
    for benchmark in ("lsp", "market"):
        run_request(replace(request, benchmark=benchmark), "eval")


if __name__ == "__main__":
    main()
