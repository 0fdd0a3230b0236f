"""Sending to Slack, by webhook or as a bot, and what each of its refusals means."""

import json
import logging
import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError
from slack_sdk.web import SlackResponse

from watchbill.alerts.alert import Alert
from watchbill.alerts.delivery.blocks import message
from watchbill.alerts.delivery.protocol import (
    DeadDestinationError,
    DeliveryError,
    RefusedNotificationError,
    UnansweredError,
)
from watchbill.alerts.detect.causes import DIAGNOSED_KINDS
from watchbill.alerts.incidents.state import Notification, Thread

MAX_RETRY_AFTER = 900

_PASSING = {"ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout"}
_BAD_NOTIFICATION = re.compile(
    r"invalid_(payload|blocks.*|arguments|attachments|thread_ts)|no_text|msg_.*too_long|.*thread.*|cannot_reply.*"
    r"|message_not_found|cant_update_message|edit_window_closed"
)
_DEAD = {"invalid_token", "no_service", "no_service_id", "no_team", "channel_not_found", "user_not_found"}

# slack_sdk logs addresses and whole requests. This logger has no parent, so nothing gets out.
_SILENT = logging.Logger("slack_sdk", logging.CRITICAL + 1)

_Result = TypeVar("_Result")


class Webhook:
    def __init__(self, url: str) -> None:
        self._client = WebhookClient(url, logger=_SILENT, retry_handlers=[])
        self._client.proxy = None  # It would ignore the scheme and loopback; urllib decides instead.

    def send(self, notification: Notification, thread: Thread | None, timeout: float) -> None:
        self._client.timeout = math.ceil(timeout)
        # An edit can be left from when there was a token.
        if notification.event != "edit":
            _or_text_alone(self._post, message(notification, notification.tried_at or notification.at))

    def illustrate(self, thread: Thread) -> None:
        """A webhook cannot upload files."""

    def _post(self, body: dict[str, Any]) -> None:
        try:
            answer = self._client.send_dict(body)
        except Exception as error:
            raise _no_answer(error) from None
        if not 200 <= answer.status_code < 300:
            raise _refusal(answer.status_code, answer.body.strip(), answer.headers)
        if answer.body.lstrip().startswith("<"):  # A malformed hook redirects to Slack's own pages.
            raise DeadDestinationError("the webhook leads to a web page; check webhook_url")
        if (code := _error_in(answer.body.strip())) is not None:
            if _is_slacks(code):
                raise _refusal(answer.status_code, code, answer.headers)
            raise DeliveryError("the webhook answered that it had not taken the message")


class Bot:
    def __init__(self, token: str, channel: str, api_url: str, chart: Callable[[Alert], bytes | None]) -> None:
        base = f"{api_url.rstrip('/')}/"
        self._client = WebClient(token, base, logger=_SILENT, retry_handlers=[])
        self._client.proxy = None
        self._channel, self._chart = channel, chart

    def send(self, notification: Notification, thread: Thread | None, timeout: float) -> Thread | None:
        self._client.timeout = math.ceil(timeout)
        if notification.event == "edit":
            if thread:
                self._mark_as_over(thread, notification)
            return None
        body = message(notification, notification.tried_at or notification.at)
        if thread:
            # The channel sees the all-clear; reminders stay in the thread.
            reply = {
                "channel": thread.channel,
                "thread_ts": thread.ts,
                "reply_broadcast": notification.event == "resolved",
            }
            with suppress(RefusedNotificationError):  # The first message may have been deleted.
                self._post(body | reply)
                return None
        answer = _or_text_alone(self._post, body | {"channel": self._channel})
        if notification.event != "firing" or not answer.get("ts"):
            return None
        return Thread(channel=answer.get("channel", self._channel), ts=answer["ts"], notification=notification)

    def illustrate(self, thread: Thread) -> None:
        alert = next((alert for alert in thread.notification.alerts if alert.kind in (*DIAGNOSED_KINDS, "rule")), None)
        if alert and (image := self._chart(alert)):
            where = {"channel": thread.channel, "thread_ts": thread.ts}
            _call(self._client.files_upload_v2, content=image, filename="chart.png", title=alert.subject[:200], **where)

    def _mark_as_over(self, thread: Thread, edit: Notification) -> None:
        ended = {alert.key: alert for alert in edit.alerts}
        alerts = [ended.get(alert.key, alert) for alert in thread.notification.alerts]
        body = message(edit.model_copy(update={"event": "resolved", "alerts": alerts}), edit.at)
        # Unlike a post, an edit links bare names unless it is told not to.
        content = {"text": body["text"], "blocks": body["blocks"], "parse": "none"}
        _call(self._client.chat_update, channel=thread.channel, ts=thread.ts, **content)

    def _post(self, body: dict[str, Any]) -> SlackResponse:
        return _call(self._client.chat_postMessage, **body)


def _or_text_alone(post: Callable[[dict[str, Any]], _Result], body: dict[str, Any]) -> _Result:
    try:
        return post(body)
    except RefusedNotificationError:
        time.sleep(1)  # Slack's rate
        return post({name: value for name, value in body.items() if name != "blocks"})


def _call(method: Callable[..., SlackResponse], **arguments: Any) -> SlackResponse:
    try:
        return method(**arguments)
    except SlackApiError as error:
        if not isinstance(answer := error.response, SlackResponse):
            raise _no_answer(error) from None
        code = answer.data.get("error", "") if isinstance(answer.data, dict) else ""
        raise _refusal(answer.status_code, str(code), answer.headers) from None
    except Exception as error:
        raise _no_answer(error) from None


def _no_answer(error: Exception) -> DeliveryError:
    """Named by its type or the system's words for it, since other messages may quote the address."""
    # urllib wraps what goes wrong before the request has been sent.
    if isinstance(error, TimeoutError):
        return UnansweredError("no answer in time")
    if isinstance(error, ConnectionError):
        return UnansweredError("no answer (the connection was closed)")
    cause = getattr(error, "reason", error)
    return DeliveryError(f"no answer ({getattr(cause, 'strerror', None) or type(cause).__name__})")


def _is_slacks(code: str) -> bool:
    return code in _PASSING | _DEAD or bool(_BAD_NOTIFICATION.fullmatch(code))


def _error_in(body: str) -> str | None:
    """Relays and Slack's lookalikes answer 200 whatever happened, and put the verdict in the body."""
    try:
        said = json.loads(body)
    except ValueError:
        return body if " " not in body and _is_slacks(body) else None
    failed = isinstance(said, dict) and (said.get("ok") is False or said.get("success") is False)
    return str(said.get("error", "")) if failed else None


def _refusal(status: int, body: str, headers: Mapping[str, Any]) -> DeliveryError:
    code = body if re.fullmatch(r"[a-z_]{1,60}", body) else ""  # Anything longer is not Slack's, and may echo the URL.
    said = f"HTTP {status} {code}".strip() if status != 200 else code or "an answer that is not Slack's"
    if status == 504:
        return UnansweredError(said)
    if status in (408, 429) or status >= 500 or code in _PASSING:
        asked = str(next((value for name, value in headers.items() if name.lower() == "retry-after"), ""))
        return DeliveryError(said, min(float(asked), MAX_RETRY_AFTER) if re.fullmatch(r"\d+(\.\d+)?", asked) else 0)
    if _BAD_NOTIFICATION.fullmatch(code) or (status in (400, 413) and code not in _DEAD):
        return RefusedNotificationError(f"Slack refused the message ({said})")
    return DeadDestinationError(f"Slack refuses this webhook, token or channel ({said}); correct it in the config")
