"""The [dashboard] table."""

from watchbill.core.config.values import Table


class DashboardSettings(Table):
    url: str | None = None
