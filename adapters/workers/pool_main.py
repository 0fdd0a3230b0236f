"""The program of each pool: `python -m watchbill.adapters.workers.pool_main DESCRIPTOR POOL`."""

import sys

if __name__ == "__main__":
    if sys.argv[2] == "gevent":
        # Before anything imports socket or threading. Forking and signals stay the pool's own.
        import importlib.util

        if importlib.util.find_spec("gevent"):
            from gevent import monkey

            monkey.patch_all(os=False, signal=False)

    from watchbill.core.process.startup import uncollected

    with uncollected():
        from watchbill.adapters.workers.pool_start import start

    descriptor, sys.argv[1:] = int(sys.argv[1]), []
    start(descriptor)
