"""What the balancer is told about a queue, and about the host that it decides for."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Reading:
    depth: int = 0  # jobs that could run now, fleet-wide
    oldest_s: float = 0
    arrival_rate: float | None = None  # per second, fleet-wide
    runtime_s: float | None = None  # mean
    running: int = 0  # this and all below: on this host
    processes: int = 0
    paused: bool = False
    longest_running_s: float = 0
    finished: int = 0  # a counter of the jobs that have ended
    quiet_s: float | None = None  # since the last of them
    computing: float | None = None  # the share of the running jobs that want a CPU now; read only during a trial

    @property
    def waiting(self) -> int:
        """The jobs that another process would help."""
        return 0 if self.paused else self.depth


@dataclass(frozen=True, slots=True)
class Host:
    count: int = 1  # hosts that run this supervisor
    index: int = 0  # this one among them
    peer_processes: int = 0  # what the others run now
    memory_ceiling: int | None = None  # the most processes that fit
    fixed: int | None = None  # set by `watchbill scale`
