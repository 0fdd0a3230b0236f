from watchbill.core.startup import uncollected


def main() -> None:
    with uncollected():
        from watchbill.cli.main import build, run

        app = build()
    run(app)


if __name__ == "__main__":
    main()
