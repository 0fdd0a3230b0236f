import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.alerting import HOOK, Timeline, config, queue

from watchbill.alerts.incidents.mutes import Mute
from watchbill.alerts.incidents.state import Clock
from watchbill.core.fleet.roster import SupervisorState

LATE, WELL = queue(wait=11), queue()


def supervisor(host, **fields):
    fixed = {"name": "pool", "pid": 1, "master": "m", "connection": "main", "queues": {}, "lease": 10}
    sizes = dict.fromkeys(("processes", "running", "min_processes", "max_processes"), 1)
    return SupervisorState(id=host, host=host, **(fixed | sizes | {"state": "running", "started_at": 0} | fields))


def test_an_incident_gives_one_message_a_reminder_and_an_all_clear():
    line = Timeline(repeat=100)
    told = {at: line.check(at, LATE if at < 150 else WELL) for at in range(300)}
    assert {at: notifications for at, notifications in told.items() if notifications} == {
        0: [("firing", "q")],
        100: [("reminder", "q")],
        155: [("resolved", "q")],
    }


def test_repeat_zero_sends_no_reminder():
    line = Timeline(repeat=0)
    assert [line.check(at, LATE) for at in (0, 1, 10_000)] == [[("firing", "q")], [], []]


def test_a_wait_that_hovers_at_its_threshold_is_one_incident():
    line = Timeline()
    for at in range(200):
        line.check(at, queue(wait=11 if at % 20 == 0 else 9))
    assert [notification.event for notification in line.notifications] == ["firing"]


def test_an_incident_that_keeps_returning_takes_longer_to_clear():
    line = Timeline()
    for at in range(200):
        line.check(at, LATE if at % 9 == 0 else WELL)
    assert [notification.event for notification in line.notifications] == ["firing", "resolved", "firing"]


def test_the_next_check_is_asked_for_when_the_all_clear_is_due():
    line = Timeline(interval=60)
    line.check(0, LATE)
    line.check(7, WELL)
    assert line.outcome.next_at == 37


def test_a_lone_check_clears_at_once():
    line = Timeline(interval=60)
    line.check(0, LATE, checks_again=False)
    assert line.check(60, WELL, checks_again=False) == [("resolved", "q")]


def test_queues_that_cross_a_moment_apart_share_both_messages():
    line = Timeline()
    assert line.check(0, queue("a", 10.2), queue("b", 9.5)) == []
    assert line.check(1, queue("a", 11.2), queue("b", 10.5)) == [("firing", "a", "b")]
    line.check(2, queue("a"), queue("b", 11.5))
    line.check(3, queue("a"), queue("b"))
    assert line.check(7, queue("a"), queue("b")) == [("resolved", "a", "b")]


def test_a_neighbour_that_never_crosses_delays_an_alert_only_briefly():
    line = Timeline()
    line.check(0, LATE, queue("b", 9.5))
    assert line.check(2, LATE, queue("b", 9.5)) == [("firing", "q")]


def test_an_unreachable_connection_clears_nothing():
    line = Timeline()
    line.check(0, LATE)
    for at in range(1, 60):
        line.check(at, unreachable={"main": "refused"})
    assert [(each.event, each.alerts[0].kind) for each in line.notifications[1:]] == [("firing", "redis_unreachable")]
    line.check(60, LATE)
    assert line.check(65, LATE) == [("resolved", "redis_unreachable")]


@pytest.mark.parametrize("depth", [5, 0, None])
def test_an_unknown_wait_clears_nothing_and_is_told_once_it_could_hide_a_breach(depth):
    line = Timeline()
    line.check(0, LATE)
    for at in range(1, 60):
        line.check(at, queue(wait=None, depth=depth))
    assert [(each.at, each.event, each.alerts[0].kind) for each in line.notifications[1:]] == [
        (11, "firing", "wait_unknown")
    ]


def test_a_queue_that_cannot_be_read_is_named_at_once_beside_the_others():
    line = Timeline()
    assert line.check(0, queue("mail", None, error="the key mail holds a string"), LATE) == [("firing", "mail", "q")]
    assert "the key mail holds a string" in line.notifications[0].alerts[0].message


@pytest.mark.parametrize("step", [-3600, -20, 3600])
def test_a_step_of_the_clock_moves_no_reminder_and_changes_no_duration(step):
    line, told = Timeline(repeat=100), {}
    for passed in range(200):
        lead = 10_000 + step * (passed >= 50)
        row = queue(wait=10.5 + passed) if passed < 150 else WELL
        if notifications := line.check(passed + lead, row, clock=Clock("one", lead)):
            told[passed] = notifications[0][0]
    assert told == {0: "firing", 100: "reminder", 155: "resolved"}
    [alert] = line.notifications[-1].alerts
    assert (alert.ended_at - alert.since, alert.peak_wait_s) == (150.5, 159.5)


def test_a_lone_check_follows_a_clock_that_went_back():
    line = Timeline(repeat=100)
    line.check(10_000, LATE)
    assert [line.check(at, LATE) for at in (6400, 6500)] == [[], [("reminder", "q")]]


def test_an_incident_that_was_told_is_told_again_as_soon_as_its_mute_ends():
    line = Timeline()
    line.check(0, LATE)
    line.mutes = [Mute(id="m", until=500)]
    line.check(1, LATE)
    line.mutes = []
    assert [line.check(at, LATE) for at in (2, 3)] == [[("reminder", "q")], []]


def test_a_mute_of_one_supervisor_spares_the_others():
    line = Timeline()
    line.mutes = [Mute(id="m", name="pool", host="a", until=500)]
    states = [supervisor(host, silent=True, name=name) for name, host in [("pool", "a"), ("pool", "b"), ("web", "a")]]
    for at in (100, 104):
        line.check(at, supervisors=states)
    assert {alert.subject for alert in line.notifications[0].alerts} == {"pool on b", "web on a"}


def test_a_checker_without_the_destination_still_queues_its_all_clear():
    line = Timeline()
    line.check(0, LATE)
    line.config = config(slack={"webhook_url": ""})
    line.check(1, WELL)
    line.check(9, WELL)
    assert (line.notifications[1].destination, line.notifications[1].event) == ("Slack", "resolved")


def test_alerts_past_the_bound_are_counted_and_the_critical_ones_kept(monkeypatch):
    monkeypatch.setattr("watchbill.alerts.checker.check.MAX_ALERT_BYTES", 20_000)
    line = Timeline()
    line.check(0, *(queue(f"{number}" + "x" * 100_000, 11) for number in range(100)), queue("bad", None, error="no"))
    told = {alert.kind: alert for notification in line.notifications for alert in notification.alerts}
    assert told.keys() == {"wait_unknown", "long_wait", "too_many_alerts"}
    assert told["too_many_alerts"].message.startswith(f"{102 - len(line.state.incidents)} more alerts")
    assert len(line.state.model_dump_json()) < 45_000


def test_a_blip_of_redis_is_not_announced():
    line = Timeline()
    assert not line.check(0, unreachable={"main": "refused"}) + line.check(1, WELL) + line.check(30, WELL)


def test_what_outlasts_a_mute_is_announced_when_it_ends():
    line = Timeline()
    line.mutes = [Mute(id="m", queue="q*", until=50)]
    assert line.check(0, LATE, queue("other", 11)) == [("firing", "other")]
    line.mutes = []
    assert line.check(50, LATE, queue("other", 11)) == [("firing", "q")]


def test_a_muted_queue_is_named_in_no_reminder_or_all_clear():
    line = Timeline(repeat=5)
    line.check(0, LATE)
    line.mutes = [Mute(id="m", until=500)]
    assert not any(line.check(at, LATE if at < 20 else WELL) for at in range(1, 60))


def test_an_overdue_hold_gives_way_to_the_long_wait_without_an_all_clear():
    line = Timeline()
    for at in range(200):
        line.check(at, queue(wait=at, overdue_s=at, threshold_s=120))
    assert [(each.event, *(alert.kind for alert in each.alerts)) for each in line.notifications] == [
        ("firing", "overdue"),
        ("firing", "long_wait"),
    ]


@pytest.mark.parametrize(("predict", "throughput", "fires"), [(0, 30, False), (90, 30, True), (90, 55, False)])
def test_a_breach_is_predicted_only_if_asked_for_and_near(predict, throughput, fires):
    rising = queue(wait=20, threshold_s=60, arrivals=60, throughput=throughput)
    assert bool(Timeline(predict=predict).check(0, rising)) == fires


def test_a_silent_supervisor_is_cleared_by_its_replacement_on_another_host():
    line, lost = Timeline(), supervisor("a", silent=True, seen_at=50)
    line.check(100, supervisors=[lost, supervisor("b")])
    assert line.check(103, supervisors=[lost, supervisor("b")]) == [("firing", "supervisor_silent")]
    replaced = [lost, supervisor("b"), supervisor("c", started_at=104)]
    line.check(105, supervisors=replaced)
    assert line.check(110, supervisors=replaced) == [("resolved", "supervisor_silent")]


def test_a_boot_failure_is_told_without_its_password():
    line = Timeline()
    line.check(0, supervisors=[supervisor("a", state="failing", error="Traceback\nOSError: db://me:hunter2@db")])
    message = line.notifications[0].alerts[0].message
    assert "OSError" in message
    assert "hunter2" not in message


def test_the_first_matching_route_takes_an_alert_and_its_all_clear():
    routes = [{"queue": "pay*", "webhook_url": "http://127.0.0.1:9/pay"}, {"severity": "critical", **HOOK}]
    line = Timeline(routes=routes)
    for at in range(10):
        line.check(at, *([queue("payouts", 11), LATE] if at == 0 else []))
    sent = {(each.event, each.destination == "Slack", each.alerts[0].queue) for each in line.notifications}
    assert sent == {(event, name == "q", name) for event in ("firing", "resolved") for name in ("q", "payouts")}


@given(st.lists(st.tuples(st.floats(0.1, 40), st.sampled_from([0, 9, 11, None])), max_size=40))
def test_announcements_and_all_clears_alternate_and_every_incident_ends(steps):
    line, at = Timeline(repeat=0), 0
    for gap, wait in [*steps, (1, 0), (100, 0)]:
        at += gap
        line.check(at, queue(wait=wait, depth=1))
    events = [each.event for each in line.notifications if any(alert.kind == "long_wait" for alert in each.alerts)]
    assert events == ["firing", "resolved"] * (len(events) // 2)
    assert bool(events) == any(wait == 11 for _, wait in steps)


def test_a_supervisor_that_cannot_boot_is_not_cleared_by_falling_silent():
    line, dead = Timeline(), supervisor("a", state="failing", silent=True)
    line.check(0, supervisors=[supervisor("a", state="failing")])
    told = [each for at in (30, 40, 50) for each in line.check(at, supervisors=[dead])]
    assert told == [("firing", "supervisor_silent")]
    both = [dead, supervisor("b", started_at=55)]
    [(event, *kinds)] = line.check(60, supervisors=both) + line.check(70, supervisors=both)
    assert (event, sorted(kinds)) == ("resolved", ["supervisor_failing", "supervisor_silent"])


def test_an_alert_that_the_config_no_longer_asks_for_gets_no_all_clear():
    line = Timeline()
    line.check(0, queue(wait=11, connection="old"))
    assert (line.check(1) + line.check(30), line.state.incidents) == ([], {})
