import threading
import time

import pytest
from redis import RedisError
from support.alerting import Timeline, queue, settings
from support.waiting import until

from watchbill.alerts.alert import Alert
from watchbill.alerts.delivery import dispatcher as couriers
from watchbill.alerts.delivery.dispatcher import DEAD_PAUSE, Dispatcher
from watchbill.alerts.incidents.local_store import LocalIncidentStore
from watchbill.alerts.incidents.routes import Routes
from watchbill.alerts.incidents.state import Notification, Outcome, Thread
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.cli.demo.fake_slack import Reply
from watchbill.core.errors import ConfigError


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(couriers, "SPACING", 0.01)


class Office:
    def __init__(self, site, text):
        site.configure(text)
        self.project = site.project()
        self.book = IncidentStore(self.project.store)
        *_, self.destination = Routes(self.project.config.alerts).destinations.values()

    def queue(self, *names, **fields):
        alerts = [Alert(kind="long_wait", connection="main", queue=name, message="Late.", since=0) for name in names]
        fields = {"destination": self.destination.name, "event": "firing", "at": time.time(), **fields}
        letters = [Notification(alerts=[alert], **fields) for alert in alerts]
        self.book.update(lambda _: Outcome(letters, [], 0))
        return letters[0].id

    def dispatcher(self):
        return Dispatcher(self.destination, self.project)

    def drain(self, dispatcher=None, book=None):
        dispatcher = dispatcher or self.dispatcher()
        until(lambda: dispatcher.deliver_next([book or self.book]) is None)


def queues(slack):
    return [post.text.splitlines()[0].rpartition("/")[2] for post in slack.posts]


@pytest.mark.parametrize("bot", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_faults_of_slacks_delay_letters_and_keep_their_order(site, slack, bot, local):
    office = Office(site, settings(slack, bot=bot))
    office.book = LocalIncidentStore("test") if local else office.book
    slack.faults.extend([Reply(500, "rollup_error"), Reply(429, "rate_limited", 0), Reply(503, "<html>")])
    office.queue("a", "b", "c")
    office.drain()
    assert queues(slack) == ["a", "b", "c"]


def test_retry_after_binds_every_sender(site, slack):
    office = Office(site, settings(slack))
    slack.faults.append(Reply(429, "rate_limited", 600))
    office.queue("a")
    assert office.dispatcher().deliver_next([office.book]) == 600
    assert IncidentStore(office.project.store).claim("Slack", 1) > 400


def test_a_hang_is_given_up_on_and_the_letter_sent_later(site, slack, monkeypatch):
    office = Office(site, settings(slack))
    office.queue("a")
    slack.answering.clear()
    with monkeypatch.context() as patch:
        patch.setattr(couriers, "SHORT_WAIT", 1)
        office.dispatcher().deliver_next([office.book])
    assert "no answer" in office.book.backlogs()[0].error
    until(lambda: slack.hung)
    slack.answering.set()
    office.drain()
    assert (queues(slack), office.book.backlogs()) == (["a"], [])


@pytest.mark.parametrize("fault", [Reply(404, "no_service"), Reply(410, "channel_is_archived"), Reply(200, "<html>")])
def test_a_dead_webhook_is_reported_without_its_address_and_loses_nothing(site, slack, caplog, fault):
    office = Office(site, settings(slack))
    slack.faults.append(fault)
    office.queue("a")
    with caplog.at_level("DEBUG"):
        assert office.dispatcher().deliver_next([office.book]) == DEAD_PAUSE
    assert "webhook" in caplog.text
    assert "/services/" not in caplog.text + office.book.backlogs()[0].error
    office.drain()
    assert queues(slack) == ["a"]


def test_refused_blocks_go_as_text_and_a_refused_letter_blocks_no_other(site, slack):
    office = Office(site, settings(slack))
    slack.faults.extend([Reply(400, "invalid_blocks")] * 3)
    office.queue("a", "b")
    office.drain()
    assert queues(slack) == ["b"]
    assert "blocks" not in slack.posts[0].message


def test_rival_couriers_send_each_letter_once(site, slack):
    office = Office(site, settings(slack))
    office.queue("a", "b", "c")
    rivals = [threading.Thread(target=office.drain, args=(None, IncidentStore(office.project.store))) for _ in range(4)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert queues(slack) == ["a", "b", "c"]


def test_a_letter_is_not_sent_again_when_redis_fails_just_after_it_arrived(site, slack, monkeypatch):
    def fail(*_):
        raise RedisError

    office = Office(site, settings(slack))
    dispatcher = office.dispatcher()
    office.queue("a")
    with monkeypatch.context() as patch:
        patch.setattr(office.book, "settle", fail)
        dispatcher.deliver_next([office.book])
    office.drain(dispatcher)
    assert queues(slack) == ["a"]


def test_a_reply_to_a_deleted_message_goes_to_the_channel(site, slack):
    office = Office(site, settings(slack, bot=True))
    first = office.queue("a")
    office.drain()
    slack.faults.append(Reply(200, '{"ok": false, "error": "thread_not_found"}'))
    office.queue("a", event="resolved", thread=first)
    office.drain()
    assert "thread_ts" not in slack.about("resolved")[0].message


@pytest.mark.parametrize("bot", [False, True])
def test_a_proxy_in_the_environment_is_not_used_for_loopback(site, slack, monkeypatch, bot):
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, site.url.replace("redis", "http"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    office = Office(site, settings(slack, bot=bot))
    office.queue("a")
    office.dispatcher().deliver_next([office.book])
    assert queues(slack) == ["a"]


def test_apprise_gets_the_letter_after_a_fault(site, slack):
    url = slack.url.replace("http", "json") + "/services/pager?:message=text"
    office = Office(site, f'[[alerts.apprise]]\nurl = "{url}"')
    slack.faults.append(Reply(500, "down"))
    office.queue("a")
    office.drain()
    assert [(post.channel, post.message["title"]) for post in slack.posts] == [("pager", "Long wait: main/a")]


def test_an_address_that_apprise_cannot_use_is_refused_at_the_start(site):
    with pytest.raises(ConfigError, match="apprise does not understand"):
        Office(site, '[[alerts.apprise]]\nurl = "nonsense://secret"').dispatcher()


def test_letters_about_redis_are_kept_in_memory_where_no_file_can_be(site, slack, monkeypatch, tmp_path):
    office = Office(site, settings(slack))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    office.book = LocalIncidentStore("test")
    office.queue("a")
    office.drain()
    assert queues(slack) == ["a"]


@pytest.mark.parametrize("way", ["webhook", "bot", "apprise"])
def test_a_letter_whose_answer_is_late_goes_at_most_twice_whoever_sends_it(site, slack, monkeypatch, way):
    pager = f'[[alerts.apprise]]\nurl = "{slack.url.replace("http", "json")}/services/pager?:message=text"'
    office = Office(site, pager if way == "apprise" else settings(slack, bot=way == "bot"))
    office.queue("a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(couriers, "SHORT_WAIT", 1)
        patch.setattr(couriers, "LONG_WAIT", 1)
        slack.answer_after = 30
        while len(slack.posts) < 2:
            office.dispatcher().deliver_next([IncidentStore(office.project.store)])
    slack.answer_after = 0
    office.drain()
    assert [post.mentions("main/a") for post in slack.posts] == [True, True, False]


def test_an_incident_whose_message_got_no_answer_is_repeated_early(site, slack, monkeypatch):
    office, line = Office(site, settings(slack)), Timeline()
    line.check(0, queue(wait=11))
    site.redis.set("watchbill:alerts:incidents", line.state.model_dump_json())
    office.queue("q", unanswered=1)
    monkeypatch.setattr(couriers, "LONG_WAIT", 1)
    slack.answering.clear()
    office.drain()
    line.state = office.book.state()
    assert [bool(line.check(at, queue(wait=11))) for at in (299, 300, 700)] == [False, True, False]


@pytest.mark.parametrize(
    "body", ['{"ok": false}', '{"ok":false,"error":"no_service"}', '{"success": false}', "no_team"]
)
def test_a_200_that_says_no_is_not_a_delivery(site, slack, body):
    office = Office(site, settings(slack))
    slack.faults.append(Reply(200, body))
    office.queue("a")
    office.drain()
    assert queues(slack) == ["a"]


def test_outboxes_and_threads_keep_their_newest_within_a_bound_in_bytes(site, slack, monkeypatch):
    monkeypatch.setattr("watchbill.alerts.incidents.store.MAX_BYTES", 5000)
    office = Office(site, settings(slack))
    office.queue(*map(str, range(100)))
    kept = site.redis.lrange("watchbill:alerts:outbox:Slack", 0, -1)
    assert 4000 < sum(map(len, kept)) <= 5000
    letter = Notification.model_validate_json(kept[-1])
    assert letter.alerts[0].queue == "99"
    for number in range(100):
        office.book.keep_thread(Thread(channel="c", ts="1", letter=letter.model_copy(update={"id": str(number)})))
    assert sum(map(site.redis.strlen, site.redis.scan_iter("watchbill:alerts:thread:*"))) <= 5000
    assert office.book.thread("99")


def test_a_turn_does_not_outlast_a_clock_that_went_back(site, slack, monkeypatch):
    office = Office(site, settings(slack))
    office.queue("a")
    office.book.claim("Slack", 2)
    site.redis.expire("watchbill:alerts:outbox:Slack:turn", 3602)
    assert IncidentStore(office.project.store).claim("Slack", 2) <= 2

    office.book, now = LocalIncidentStore("test"), time.time()
    office.queue("a")
    office.book.claim("Slack", 2)
    monkeypatch.setattr(time, "time", lambda: now - 3600)
    assert isinstance(LocalIncidentStore("test").claim("Slack", 2), Notification)
