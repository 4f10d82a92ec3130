"""List the stages that must run to bring one up to date."""

from posebox.command import make_request, reporting, request_parser
from posebox.stages.catalogue import plan


@reporting()
def main() -> None:
    parser = request_parser(__doc__)
    parser.add_argument("stage", help="such as model or eval")
    options = vars(parser.parse_args())
    goal = options.pop("stage")
    print(*plan(make_request(options), goal))


if __name__ == "__main__":
    main()
