"""`python -m outside.isolated PYTEST_ARGUMENTS`, as the first process of a new network namespace.

The suites flush whatever answers on localhost:6379, so that address must be ours alone.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from watchbill.core.redis.endpoint import Endpoint
from watchbill.core.redis.private_server import RedisServer

URL = "redis://127.0.0.1:6379/0"
PR_SET_CHILD_SUBREAPER = 36


def main(arguments):
    if Path("/proc/self/ns/net").readlink() == Path(os.environ["OUTSIDE_HOST_NETWORK"]):
        sys.exit("This must run in a network namespace of its own.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        server.port, server.client = 6379, Endpoint.from_url(URL).connect()
        with server:
            env = {**os.environ, "TEST_BROKER": URL, "TEST_BACKEND": URL, "REDIS_HOST": "127.0.0.1"}
            return _run_as_init([sys.executable, "-m", "pytest", *arguments], env)


def _run_as_init(command, env):
    """RQ's tests expect a killed orphan to be gone at once, and a container's own init may take seconds to reap it."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.spawnve(os.P_NOWAIT, command[0], command, env)
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
