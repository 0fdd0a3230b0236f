"""A script that keeps the local store's server running for as long as any process uses it. See endpoint.py.

It runs in the store's folder, with the server's program as its argument, and imports only the standard library.
"""

import fcntl
import subprocess
import sys
import threading
import time
from pathlib import Path

SOCKET, LOG, USERS = "store.sock", "store.log", "users.lock"
_SETTINGS = f"--port 0 --unixsocket {SOCKET} --unixsocketperm 600 --dbfilename store.rdb --loglevel warning --save 60 1"
_SAVING_TAKES_AT_MOST = 30


def _stop_when_unused(server: "subprocess.Popen[bytes]") -> None:
    # Held to the end, so that a new user waits for the old server to have gone.
    with Path(USERS).open("w") as users:
        fcntl.flock(users, fcntl.LOCK_EX)
        server.terminate()
        time.sleep(_SAVING_TAKES_AT_MOST)
        server.kill()


def main(program: str) -> int:
    with Path("server.lock").open("w") as only_one:
        try:
            fcntl.flock(only_one, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return 0
        # A full disk must not stop the alerts.
        command = [program, *_SETTINGS.split(), "--stop-writes-on-bgsave-error", "no"]
        with Path(LOG).open("w") as log:
            server = subprocess.Popen(command, stdout=log, stderr=log, pass_fds=[only_one.fileno()])
        threading.Thread(target=_stop_when_unused, args=[server], daemon=True).start()
        return server.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
