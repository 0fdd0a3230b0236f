"""The application of the real incidents. It is copied into their project, beside behaviour.py."""

import json
import os
import time
from pathlib import Path

import behaviour


def work(queue, number, name, runtime, luck):
    folder = Path(queue)

    def trouble():
        return json.loads((folder / "trouble").read_text())

    with (folder / "starts").open("a") as starts:
        starts.write(f"{number} {time.time()}\n")
    while behaviour.hangs(now := trouble(), name, luck):
        time.sleep(0.5)
    (mark := folder / "using" / str(os.getpid())).touch()
    time.sleep(behaviour.duration(now, name, runtime, sum(1 for _ in mark.parent.iterdir())))
    mark.unlink()
    if behaviour.fails(now, name, luck):
        raise OSError("the service is down")
