"""One host of the fleet, kept running as a service manager would keep it."""

import signal
import time

from support.processes import processes_of, titled
from support.site import signal_all


class Host:
    def __init__(self, site, name):
        self.site, self.name = site, name
        self.frozen, self.thaw_at = [], 0
        self.boot()

    def boot(self):
        self.site.env["WATCHBILL_HOST"] = self.name
        self.master = self.site.spawn("watchbill", "run", "--supervisor", self.name)
        self._up = False

    def tend(self):
        if self.frozen and time.monotonic() >= self.thaw_at:
            signal_all(self.frozen, signal.SIGCONT)
            self.frozen = []
        if self.master.poll() is not None:
            # The only good reason for a run to end by itself is to find no Redis when it starts.
            assert not self.up and "Redis" in self.site.log(self.master), self.site.log(self.master)[-3000:]
            self.boot()

    @property
    def up(self):
        self._up = self._up or "Watchbill is running" in self.site.log(self.master)
        return self._up and not self.frozen

    def processes(self, *words):
        found = processes_of(self.site, self.name)
        return titled(found, *words) if words else found
