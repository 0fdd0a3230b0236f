import pytest
from support.alerting import checking, settings
from support.waiting import until

from watchbill.alerts.checker.data_loss import MISSED_WRITES, LossWatch
from watchbill.alerts.checker.once import check_once
from watchbill.alerts.incidents.store import IncidentStore
from watchbill.alerts.overview import overview
from watchbill.core.redis.private_server import RedisServer
from watchbill.core.status import Status


def settled(site):
    incidents = IncidentStore(site.project().store)
    kinds = [incident.alert.kind for incident in incidents.state().incidents.values()]
    return kinds == ["data_lost"] and not site.redis.exists("watchbill:alerts:outbox:Slack")


@pytest.mark.parametrize("restart", [False, True])
def test_a_wipe_is_announced_once_as_a_loss_and_nothing_as_resolved(site, slack, tmp_path, restart):
    site.configure(settings(slack))
    site.send_many("noop", [("a",), ("b",)])
    with checking(site), checking(site):
        until(lambda: slack.posts)
        if restart:
            site.server.stop()
            until(lambda: slack.about("unreachable"))
            site.server.start()
        else:
            site.redis.flushall()
        until(lambda: slack.about("lost") and settled(site) and not [*tmp_path.glob("watchbill-alerts-*/*.json")])
    [post] = slack.about("lost")
    assert "Jobs were lost: 2 jobs had not finished, in q." in post.text
    assert not slack.about("resolved")


def test_lone_checks_notice_a_wiped_broker_and_a_wiped_store_apart(site, slack, tmp_path):
    with RedisServer(tmp_path / "store") as store:
        site.configure(f'[store]\nurl = "{store.url}"\n{settings(slack)}')
        site.send("noop", "a")
        until(lambda: check_once(site.project()).alerts)
        site.redis.flushall()
        assert [(alert.kind, alert.connection) for alert in check_once(site.project()).alerts] == [
            ("data_lost", "main")
        ]
        store.client.flushall()
        assert [(alert.kind, alert.connection) for alert in check_once(site.project()).alerts] == [("data_lost", None)]
        assert overview(site.project()).alerts == []
    assert [post.mentions("Idempotency keys") for post in slack.about("lost")] == [False, True]
    assert not slack.about("resolved")


@pytest.mark.parametrize(("behind", "lost"), [(2, False), (MISSED_WRITES + 1, True)])
def test_an_old_snapshot_is_a_loss_and_the_last_moments_writes_are_not(site, behind, lost):
    site.configure()
    watch = LossWatch(site.project())
    watch.observe(Status(at=0))
    snapshot = site.redis.dump("watchbill:witness:main")
    for _ in range(behind):
        watch.observe(Status(at=0))
    site.redis.restore("watchbill:witness:main", 0, snapshot, replace=True)
    watch.observe(Status(at=0))
    assert bool(watch.losses) == lost


def test_a_full_redis_is_no_loss(site):
    site.configure()
    watch = LossWatch(site.project())
    for limit in (1, 0, *[1] * (MISSED_WRITES + 2), 0):
        site.redis.config_set("maxmemory", limit)
        watch.observe(Status(at=0))
    assert watch.losses == {}
