"""One host of the fleet, kept running as a service manager would keep it."""

import os
import signal
import subprocess
import time

from support.processes import processes_of, titled
from support.site import signal_all
from support.waiting import until

from chaos.clocks import Clock


class Host:
    def __init__(self, site, name):
        self.site, self.name = site, name
        self.frozen, self.thaw_at = [], 0
        self.clock = Clock(site.folder, name)
        self._readers, self._read_on_at = [], None
        self.boot()

    def boot(self):
        self.site.env["WATCHBILL_HOST"] = self.name
        self._pipe = self.site.folder / f"{len(self.site.processes)}.pipe"
        os.mkfifo(self._pipe)
        run = [*self.clock.command, "watchbill", "run", "--supervisor", self.name]
        self.master = self.site.spawn("sh", "-c", 'exec "$@" >"$0" 2>&1', self._pipe, *run)
        # The log's reader is not one of the host's processes, so it works in another folder.
        with self._pipe.with_suffix(".log").open("a") as log:
            self._readers.append(subprocess.Popen(["cat", self._pipe], stdout=log, cwd="/"))
        self._up = False

    def stall_log(self, seconds):
        """Stop its reader, and fill the pipe."""
        self._readers[-1].send_signal(signal.SIGSTOP)
        self._read_on_at = time.monotonic() + seconds
        with os.fdopen(os.open(self._pipe, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            for size in (4096, 1):
                while pipe.write(b"\n" * size):
                    pass

    def read_on(self):
        self._readers, self._read_on_at = [each for each in self._readers if each.poll() is None], None
        for reader in self._readers:
            reader.send_signal(signal.SIGCONT)

    def close(self):
        for reader in self._readers:
            reader.kill()
            reader.wait()

    def tend(self):
        if self.frozen and time.monotonic() >= self.thaw_at:
            signal_all(self.frozen, signal.SIGCONT)
            self.frozen = []
        if self._read_on_at and time.monotonic() >= self._read_on_at:
            self.read_on()
        if self.master.poll() is not None:
            reader = self._readers[-1:]
            self.read_on()
            until(lambda: self.up or all(each.poll() is not None for each in reader))
            # The only good reason for a run to end by itself is to find a server away when it starts.
            log = self.site.log(self.master)
            assert not self.up and ("Redis" in log or "Cannot reach RabbitMQ" in log), log[-3000:]
            self.boot()

    @property
    def up(self):
        self._up = self._up or "Watchbill is running" in self.site.log(self.master)
        return self._up and not self.frozen

    def processes(self, *words):
        found = processes_of(self.site, self.name)
        return titled(found, *words) if words else found
