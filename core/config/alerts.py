"""The [alerts] table."""

from pydantic import Field

from watchbill.core.config.values import Duration, Name, PositiveDuration, Table


class SlackSettings(Table):
    webhook_url: str | None = Field(default=None, repr=False)
    token: str | None = Field(default=None, repr=False)
    channel: str | None = None


class Rule(Table):
    name: Name
    queue: Name = "*"
    when: str
    for_: Duration = Field(default=0, alias="for")
    severity: str = "warning"


class AlertSettings(Table):
    interval: PositiveDuration = 60
    repeat: Duration = 1800
    slack: SlackSettings | None = None
    rules: tuple[Rule, ...] = ()
