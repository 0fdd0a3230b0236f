"""Wall clocks that can be stepped: one for each host, and one for Redis."""

import shlex
import struct
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_name("clock.c")


class Clock:
    def __init__(self, folder, name):
        library, self._file = folder / "clock.so", folder / f"{name}.clock"
        if not library.exists():
            subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SOURCE], check=True)
        self._file.write_bytes(struct.pack("l", 0))
        self.offset = 0
        self.command = ["env", f"LD_PRELOAD={library}", f"CLOCK_OFFSET_FILE={self._file}"]

    def set(self, offset):
        self.offset = offset
        with self._file.open("r+b") as file:  # in place, since processes have it mapped
            file.write(struct.pack("l", offset))

    def wrap(self, program):
        """A program that runs `program` by this clock."""
        script = self._file.with_suffix(".sh")
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*self.command, program])} "$@"\n')
        script.chmod(0o755)
        return str(script)
