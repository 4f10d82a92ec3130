"""List the steps that a target would run, and say what they would take, without running them."""

from posebox.command import reporting
from posebox.pipeline.options import make_request, request_parser


@reporting()
def main() -> None:
    parser = request_parser(__doc__)
    parser.add_argument("stage", help="such as model or eval")
    options = vars(parser.parse_args())
    goal = options.pop("stage")
    from posebox.pipeline.plan import Plan

    plan = Plan.of(make_request(options), goal)
    plan.announce()
    print(*dict.fromkeys(step.name for step in plan.pending))


if __name__ == "__main__":
    main()
