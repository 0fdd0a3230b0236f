import sys

from watchbill.core.process.startup import exit_despite_threads, open_standard_streams, uncollected


def main() -> None:
    open_standard_streams()
    with uncollected():
        from watchbill.cli.main import build, run

        app = build(sys.argv[1:])
    with exit_despite_threads():
        run(app)


if __name__ == "__main__":
    main()
