"""List the stages that must run to bring one up to date."""

from posebox.command import reporting
from posebox.pipeline.catalogue import open_chain, plan
from posebox.pipeline.options import make_request, request_parser


@reporting()
def main() -> None:
    parser = request_parser(__doc__)
    parser.add_argument("stage", help="such as model or eval")
    options = vars(parser.parse_args())
    goal = options.pop("stage")
    request = make_request(options)
    print(*plan(request, open_chain(request, goal), goal))


if __name__ == "__main__":
    main()
