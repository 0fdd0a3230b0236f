"""The whole config."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from watchbill.core.config.alerts import AlertSettings
from watchbill.core.config.connections import ConnectionSettings, StoreSettings
from watchbill.core.config.dashboard import DashboardSettings
from watchbill.core.config.globs import matches
from watchbill.core.config.jobs import Downstream, FailedSettings, JobSettings, Outgoing, RetryBudget
from watchbill.core.config.schedules import ScheduleSettings
from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.config.values import Duration, Name, Number, PositiveDuration, Table

DEFAULT_WAIT = 60.0


class MetricsSettings(Table):
    snapshot_interval: PositiveDuration = 300
    retention: PositiveDuration = 7 * 86400
    max_mb: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # None: 256, or a twentieth of maxmemory


class HistorySettings(Table):
    retention: PositiveDuration = 86400
    max_mb: Number | None = Field(default=None, ge=0, le=1e6)  # unset: 64, or a twentieth of maxmemory; 0 is off


class Config(Table):
    path: Path | None = None  # this and the next are set by the loader, never by the file
    environment: str | None = None
    env_file: Name | Literal[False] | None = None
    connections: dict[Name, ConnectionSettings] = Field(min_length=1)
    store: StoreSettings = StoreSettings()
    waits: dict[Name, Duration] = Field(default_factory=dict)
    supervisors: dict[Name, SupervisorSettings] = Field(default_factory=dict)
    jobs: dict[Name, JobSettings] = Field(default_factory=dict)
    schedules: dict[Name, ScheduleSettings] = Field(default_factory=dict, max_length=1000)
    retry_budget: RetryBudget | None = None
    downstreams: dict[Name, Downstream] = Field(default_factory=dict)
    outgoing: Outgoing | None = None
    failed: FailedSettings = FailedSettings()
    metrics: MetricsSettings = MetricsSettings()
    history: HistorySettings = HistorySettings()
    alerts: AlertSettings = AlertSettings()
    dashboard: DashboardSettings = DashboardSettings()

    @property
    def folder(self) -> Path:
        """What the config's relative paths start from."""
        return self.path.parent if self.path else Path.cwd()

    def connection_of(self, supervisor: str) -> str:
        return self.supervisors[supervisor].connection or next(iter(self.connections))

    def supervisors_on(self, connection: str) -> dict[str, SupervisorSettings]:
        return {name: each for name, each in self.supervisors.items() if self.connection_of(name) == connection}

    def supervised_queues(self, connection: str) -> list[str]:
        return [queue for settings in self.supervisors_on(connection).values() for queue in settings.queues]

    def supervisors_of(self, connection: str, queue: str) -> list[str]:
        return [name for name, settings in self.supervisors_on(connection).items() if queue in settings.queues]

    def threshold(self, connection: str, queue: str) -> float:
        """How long a job may wait in this queue before it is an incident; 0 is muted."""
        for table in (self.connections[connection].waits, self.waits):
            if found := matches(table, queue):
                return table[found[-1]]
        return DEFAULT_WAIT
