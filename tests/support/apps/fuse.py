"""Kills the process of a job tagged `fuse-N` at its Nth point, from just before it takes its key to its end.

A point comes before each thing that others can see: a message to Redis, or the job's effect. So a kill anywhere
else leaves behind what a kill at the next point does.
"""

import os
import signal
import threading

from jobs import note
from redis.connection import AbstractConnection

lit = {}


def point():
    if lit and threading.current_thread() is threading.main_thread():
        if lit["passed"] == int(lit["tag"].rpartition("-")[2]):
            note("killed", lit["tag"])
            os.kill(os.getpid(), signal.SIGKILL)
        lit["passed"] += 1


def put_out(**_):
    if lit:
        note("survived", lit["tag"], points=lit["passed"])
        lit.clear()


def lay(first_time, *, ends_at_close):
    # Not at the top, since the upgrade tests load this module under a release with another layout.
    from watchbill.core.execution.attempt import Attempt
    from watchbill.core.policies.guards import Guards

    admit, send, close = Guards.admit, AbstractConnection.send_packed_command, Attempt.close

    def lighting(guards, call):
        if call.args and str(call.args[0]).startswith("fuse-") and first_time(call.args[0]):
            lit.update(tag=call.args[0], passed=0)
        return admit(guards, call)

    def sending(connection, command, *args, **kwargs):
        if not any(word in bytes(command[0]) for word in (b"\nHELLO\r", b"\nCLIENT\r", b"\nPING\r")):
            point()
        return send(connection, command, *args, **kwargs)

    def closing(*args, **kwargs):
        close(*args, **kwargs)
        if ends_at_close:
            put_out()

    Guards.admit, AbstractConnection.send_packed_command, Attempt.close = lighting, sending, closing
