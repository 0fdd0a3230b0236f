"""Whether anyone would be told of an incident."""

from collections.abc import Iterator

from watchbill.adapters.protocol.finding import Finding
from watchbill.core.config.alerts import AlertSettings
from watchbill.core.fleet.election import leader
from watchbill.core.project import Project

_FIX = "Set webhook_url in [alerts.slack] (check its variable on every host), then run `watchbill alerts test`."


def undeliverable(project: Project) -> Iterator[Finding]:
    found, alerts = leader(project.store, "alerts"), project.config.alerts
    # A project with no [alerts.slack] may go by the dashboard or by `check`.
    wanted = "slack" in alerts.model_fields_set
    if found and found.abilities is not None and not found.abilities - {"heartbeat"} and wanted:
        message = f"The checker on {found.name} leads, and no checker has a destination, so nobody hears of incidents."
        yield Finding(code="alerts_undeliverable", severity="error", message=message, fix=_FIX)
    elif wanted and not _has_destination(alerts):
        message = "Alerts have no destination on this host, so its checker can tell nobody."
        yield Finding(code="alerts_undeliverable", severity="warning", message=message, fix=_FIX)


def _has_destination(alerts: AlertSettings) -> bool:
    slack = alerts.slack and (alerts.slack.webhook_url or alerts.slack.token)
    return any([slack, *(route.webhook_url for route in alerts.routes), *(each.url.strip() for each in alerts.apprise)])
