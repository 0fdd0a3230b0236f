"""The [alerts] table."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from watchbill.core.config.values import Count, Duration, Name, PositiveDuration, Table

Severity = Literal["info", "warning", "critical"]
Kind = Literal[
    "long_wait",
    "predicted_wait",
    "overdue",
    "rule",
    "failure_jump",
    "budget_spent",
    "in_doubt",
    "crashed",
    "failed_list_full",
    "wait_unknown",
    "no_traffic",
    "missed_run",
    "supervisor_silent",
    "supervisor_failing",
    "redis_unreachable",
    "broker_unreachable",
    "broker_alarm",
    "data_lost",
    "too_many_alerts",
]


def _one_word(text: str) -> str:
    """Secrets read from files often end in a newline. The error leaves the value out."""
    text = text.strip()
    if not (text.isascii() and text.isprintable()) or " " in text:
        raise ValueError("must not contain spaces, or characters outside ASCII")
    return text


def _web_address(text: str) -> str:
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        usable = False
    if text and not usable:
        raise ValueError("must be an http:// or https:// address, with no user name")
    return text


# An empty secret turns its feature off, so that "${VAR:-}" serves where there is no Slack.
Secret = Annotated[str, AfterValidator(_one_word)]
Address = Annotated[Secret, AfterValidator(_web_address)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class SlackSettings(Table):
    webhook_url: Address | None = Field(default=None, repr=False)
    token: Secret | None = Field(default=None, repr=False)
    channel: str | None = None
    api_url: Address = "https://slack.com/api/"

    @model_validator(mode="after")
    def _token_has_channel(self) -> Self:
        if self.token and not self.channel:
            raise ValueError("a token needs a channel to post to")
        return self


class Selector(Table):
    """Which alerts something applies to. Every key that is given must match."""

    connection: Annotated[tuple[Name, ...], _OneOrMore] = ()
    queue: Annotated[tuple[Name, ...], _OneOrMore] = ()
    kind: Annotated[tuple[Kind, ...], _OneOrMore] = ()
    severity: Annotated[tuple[Severity, ...], _OneOrMore] = ()


class Route(Selector):
    webhook_url: Address | None = Field(default=None, repr=False)
    channel: str | None = None

    @model_validator(mode="after")
    def _leads_to_one_place(self) -> Self:
        if (self.webhook_url is None) == (self.channel is None):
            raise ValueError("a route needs either webhook_url or channel")
        return self


class AppriseSettings(Selector):
    url: str = Field(repr=False)


class Rule(Table):
    name: Name
    connection: Name = "*"
    queue: Name = "*"
    job: Name | None = None
    when: str
    for_: Duration = Field(default=0, alias="for")
    severity: Severity = "warning"

    @field_validator("when")
    @classmethod
    def _can_be_evaluated(cls, text: str) -> str:
        # Imported late: conditions name the status model's fields, and that model's module needs the config.
        from watchbill.core.config.conditions import condition

        condition(text)
        return text


class AlertSettings(Table):
    interval: PositiveDuration = 60
    repeat: Duration = 1800
    resolve_after: Duration | None = None
    predict: Duration = 0
    overdue: Duration = 60
    failure_jump: Count = 10
    expect_traffic: dict[Name, Duration] = Field(default_factory=dict)
    severity: dict[Kind, Severity] = Field(default_factory=dict)
    heartbeat_url: Address | None = Field(default=None, repr=False)
    slack: SlackSettings | None = None
    routes: tuple[Route, ...] = Field(default=(), max_length=100)
    apprise: tuple[AppriseSettings, ...] = Field(default=(), max_length=100)
    rules: tuple[Rule, ...] = Field(default=(), max_length=1000)

    @property
    def settle(self) -> float:
        """How long a fault must stay away before its all-clear."""
        return min(5 * self.interval, 30) if self.resolve_after is None else self.resolve_after

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(route.channel for route in self.routes) and (self.slack is None or self.slack.token is None):
            raise ValueError("a route to a channel needs [alerts.slack] token; without one, give it a webhook_url")
        seen = set()
        for rule in self.rules:
            if (identity := (rule.name, rule.connection, rule.queue, rule.job)) in seen:
                raise ValueError(f"two rules for the same queues are named {rule.name!r}")
            seen.add(identity)
        return self
