import json
import threading
import time

import pytest
from redis import RedisError
from support.alerting import Timeline, queue, settings
from support.fake_slack import Reply
from support.waiting import until

from watchbill.alerts.alert import Alert
from watchbill.alerts.delivery import dispatcher as dispatching
from watchbill.alerts.delivery.dispatcher import DEAD_PAUSE, Dispatcher
from watchbill.alerts.incidents.local_store import LocalIncidentStore
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import Notification, Outcome, Thread
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.core.errors import ConfigError


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(dispatching, "SPACING", 0.01)


class Delivery:
    def __init__(self, site, text):
        site.configure(text)
        self.project = site.project()
        self.incidents = IncidentStore(self.project.store)
        *_, self.destination = Routes(self.project.config.alerts).destinations.values()

    def queue(self, *names, **fields):
        alerts = [Alert(kind="long_wait", connection="main", queue=name, message="Late.", since=0) for name in names]
        fields = {"destination": self.destination.name, "event": "firing", "at": time.time(), **fields}
        notifications = [Notification(alerts=[alert], **fields) for alert in alerts]
        self.incidents.update(lambda _: Outcome(notifications, [], 0))
        return notifications[0].id

    def dispatcher(self):
        return Dispatcher(self.destination, self.project)

    def drain(self, dispatcher=None, incidents=None):
        dispatcher = dispatcher or self.dispatcher()
        until(lambda: dispatcher.deliver_next([incidents or self.incidents]) is None)


def queues(slack):
    return [post.text.splitlines()[0].rpartition("/")[2] for post in slack.posts]


@pytest.mark.parametrize("bot", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_faults_of_slacks_delay_notifications_and_keep_their_order(site, slack, bot, local):
    delivery = Delivery(site, settings(slack, bot=bot))
    delivery.incidents = LocalIncidentStore("test") if local else delivery.incidents
    slack.faults.extend([Reply(500, "rollup_error"), Reply(429, "rate_limited", 0), Reply(503, "<html>")])
    delivery.queue("a", "b", "c")
    delivery.drain()
    assert queues(slack) == ["a", "b", "c"]


def test_retry_after_binds_every_sender(site, slack):
    delivery = Delivery(site, settings(slack))
    slack.faults.append(Reply(429, "rate_limited", 600))
    delivery.queue("a")
    assert delivery.dispatcher().deliver_next([delivery.incidents]) == 600
    assert IncidentStore(delivery.project.store).claim("Slack", 1) > 400


def test_a_hang_is_given_up_on_and_the_notification_sent_later(site, slack, monkeypatch):
    delivery = Delivery(site, settings(slack))
    delivery.queue("a")
    slack.answering.clear()
    with monkeypatch.context() as patch:
        patch.setattr(dispatching, "SHORT_WAIT", 1)
        delivery.dispatcher().deliver_next([delivery.incidents])
    assert "no answer" in delivery.incidents.backlogs()[0].error
    until(lambda: slack.hung)
    slack.answering.set()
    delivery.drain()
    assert (queues(slack), delivery.incidents.backlogs()) == (["a"], [])


@pytest.mark.parametrize("fault", [Reply(404, "no_service"), Reply(410, "channel_is_archived"), Reply(200, "<html>")])
def test_a_dead_webhook_is_reported_without_its_address_and_loses_nothing(site, slack, caplog, fault):
    delivery = Delivery(site, settings(slack))
    slack.faults.append(fault)
    delivery.queue("a")
    with caplog.at_level("DEBUG"):
        assert delivery.dispatcher().deliver_next([delivery.incidents]) == DEAD_PAUSE
    assert "webhook" in caplog.text
    assert "/services/" not in caplog.text + delivery.incidents.backlogs()[0].error
    delivery.drain()
    assert queues(slack) == ["a"]


def test_refused_blocks_go_as_text_and_a_refused_notification_blocks_no_other(site, slack):
    delivery = Delivery(site, settings(slack))
    slack.faults.extend([Reply(400, "invalid_blocks")] * 3)
    delivery.queue("a", "b")
    delivery.drain()
    assert queues(slack) == ["b"]
    assert "blocks" not in slack.posts[0].message


def test_rival_dispatchers_send_each_notification_once(site, slack):
    delivery = Delivery(site, settings(slack))
    delivery.queue("a", "b", "c")
    rivals = [
        threading.Thread(target=delivery.drain, args=(None, IncidentStore(delivery.project.store))) for _ in range(4)
    ]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert queues(slack) == ["a", "b", "c"]


def test_a_notification_is_not_sent_again_when_redis_fails_just_after_it_arrived(site, slack, monkeypatch):
    def fail(*_):
        raise RedisError

    delivery = Delivery(site, settings(slack))
    dispatcher = delivery.dispatcher()
    delivery.queue("a")
    with monkeypatch.context() as patch:
        patch.setattr(delivery.incidents, "settle", fail)
        dispatcher.deliver_next([delivery.incidents])
    delivery.drain(dispatcher)
    assert queues(slack) == ["a"]


def test_a_reply_to_a_deleted_message_goes_to_the_channel(site, slack):
    delivery = Delivery(site, settings(slack, bot=True))
    first = delivery.queue("a")
    delivery.drain()
    slack.faults.append(Reply(200, '{"ok": false, "error": "thread_not_found"}'))
    delivery.queue("a", event="resolved", thread=first)
    delivery.drain()
    assert "thread_ts" not in slack.about("resolved")[0].message


@pytest.mark.parametrize("bot", [False, True])
def test_a_proxy_in_the_environment_is_not_used_for_loopback(site, slack, monkeypatch, bot):
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, site.url.replace("redis", "http"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    delivery = Delivery(site, settings(slack, bot=bot))
    delivery.queue("a")
    delivery.dispatcher().deliver_next([delivery.incidents])
    assert queues(slack) == ["a"]


def test_apprise_gets_the_notification_after_a_fault(site, slack):
    url = slack.url.replace("http", "json") + "/services/pager?:message=text"
    delivery = Delivery(site, f'[[alerts.apprise]]\nurl = "{url}"')
    slack.faults.append(Reply(500, "down"))
    delivery.queue("a")
    delivery.drain()
    assert [(post.channel, post.message["title"]) for post in slack.posts] == [("pager", "Long wait: main/a")]


def test_an_address_that_apprise_cannot_use_is_refused_at_the_start(site):
    with pytest.raises(ConfigError, match="apprise does not understand"):
        Delivery(site, '[[alerts.apprise]]\nurl = "nonsense://secret"').dispatcher()


def test_notifications_about_redis_are_kept_in_memory_where_no_file_can_be(site, slack, monkeypatch, tmp_path):
    delivery = Delivery(site, settings(slack))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    delivery.incidents = LocalIncidentStore("test")
    delivery.queue("a")
    delivery.drain()
    assert queues(slack) == ["a"]


@pytest.mark.parametrize("way", ["webhook", "bot", "apprise"])
def test_a_notification_whose_answer_is_late_goes_at_most_twice_whoever_sends_it(site, slack, monkeypatch, way):
    pager = f'[[alerts.apprise]]\nurl = "{slack.url.replace("http", "json")}/services/pager?:message=text"'
    delivery = Delivery(site, pager if way == "apprise" else settings(slack, bot=way == "bot"))
    delivery.queue("a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(dispatching, "SHORT_WAIT", 1)
        patch.setattr(dispatching, "LONG_WAIT", 1)
        slack.answer_after = 30
        while len(slack.posts) < 2:
            delivery.dispatcher().deliver_next([IncidentStore(delivery.project.store)])
    slack.answer_after = 0
    delivery.drain()
    assert [post.mentions("main/a") for post in slack.posts] == [True, True, False]


@pytest.mark.parametrize(("short_wait", "arrive"), [(15, ["a", "b"]), (1, ["b"])], ids=["at once", "after a wait"])
def test_a_gateways_timeout_is_repeated_without_end_only_if_it_came_at_once(
    site, slack, monkeypatch, short_wait, arrive
):
    delivery = Delivery(site, settings(slack))
    monkeypatch.setattr(dispatching, "SHORT_WAIT", short_wait)
    slack.faults.extend([Reply(504, "")] * 2)
    slack.answer_after = 0.3
    delivery.queue("a", "b")
    delivery.drain()
    assert queues(slack) == arrive


@pytest.mark.parametrize("refused", [False, True])
def test_an_incident_whose_message_got_no_answer_or_was_refused_is_repeated_early(site, slack, monkeypatch, refused):
    delivery, line = Delivery(site, settings(slack)), Timeline()
    line.check(0, queue(wait=11))
    site.redis.set("watchbill:alerts:incidents", line.state.model_dump_json())
    delivery.queue("q", unanswered=1)
    monkeypatch.setattr(dispatching, "LONG_WAIT", 1)
    if refused:
        slack.faults.extend([Reply(400, "invalid_payload")] * 2)
    else:
        slack.answering.clear()
    delivery.drain()
    line.state = delivery.incidents.state()
    assert [bool(line.check(at, queue(wait=11))) for at in (299, 300, 700)] == [False, True, False]


def test_an_all_clear_that_got_no_answer_is_repeated_once():
    line = Timeline()
    line.check(0, queue(wait=11))
    assert line.check(1, queue(), checks_again=False) == [("resolved", "q")]
    [incident] = line.state.incidents.values()
    incident.unconfirmed = True
    assert [line.check(at, queue()) for at in (300, 301)] == [[], [("resolved", "q")]]
    [incident] = line.state.incidents.values()
    incident.unconfirmed = True
    assert (line.check(700, queue()), line.state.incidents) == ([], {})


@pytest.mark.parametrize(
    "body", ['{"ok": false}', '{"ok":false,"error":"no_service"}', '{"success": false}', "no_team"]
)
def test_a_200_that_says_no_is_not_a_delivery(site, slack, body):
    delivery = Delivery(site, settings(slack))
    slack.faults.append(Reply(200, body))
    delivery.queue("a")
    delivery.drain()
    assert queues(slack) == ["a"]


def test_outboxes_and_threads_keep_their_newest_within_a_bound_in_bytes(site, slack, monkeypatch):
    monkeypatch.setattr("watchbill.alerts.incidents.store.MAX_BYTES", 5000)
    delivery = Delivery(site, settings(slack))
    delivery.queue(*map(str, range(100)))
    kept = site.redis.lrange("watchbill:alerts:outbox:Slack", 0, -1)
    assert 4000 < sum(map(len, kept)) <= 5000
    notification = Notification.model_validate_json(kept[-1])
    assert notification.alerts[0].queue == "99"
    for number in range(100):
        delivery.incidents.keep_thread(
            Thread(channel="c", ts="1", notification=notification.model_copy(update={"id": str(number)}))
        )
    assert sum(map(site.redis.strlen, site.redis.scan_iter("watchbill:alerts:thread:*"))) <= 5000
    assert delivery.incidents.thread("99")


def test_a_turn_does_not_outlast_a_clock_that_went_back(site, slack, monkeypatch):
    delivery = Delivery(site, settings(slack))
    delivery.queue("a")
    delivery.incidents.claim("Slack", 2)
    site.redis.expire("watchbill:alerts:outbox:Slack:turn", 3602)
    assert IncidentStore(delivery.project.store).claim("Slack", 2) <= 2

    delivery.incidents, now = LocalIncidentStore("test"), time.time()
    delivery.queue("a")
    delivery.incidents.claim("Slack", 2)
    monkeypatch.setattr(time, "time", lambda: now - 3600)
    assert isinstance(LocalIncidentStore("test").claim("Slack", 2), Notification)


def test_stored_threads_keep_the_field_name_that_older_versions_read(site, slack):
    incidents = Delivery(site, settings(slack)).incidents
    notification = Notification(destination="Slack", event="firing", at=1)
    incidents.keep_thread(Thread(channel="c", ts="1", notification=notification))
    stored = json.loads(site.redis.get(incidents.store.key("alerts", "thread", notification.id)))
    assert stored["letter"]["id"] == incidents.thread(notification.id).notification.id == notification.id
