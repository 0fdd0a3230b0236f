import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.alerting import Timeline, config, queue
from support.fake_slack import fault_in

from watchbill.alerts.delivery.blocks import message
from watchbill.alerts.detect.findings import Findings
from watchbill.core.config.dashboard import DashboardSettings
from watchbill.core.status import Status


def rendered(line):
    return [message(notification, notification.at) for notification in line.notifications]


def test_a_message_names_the_environment_queue_figures_and_page():
    line = Timeline()
    dashboard = DashboardSettings(url="https://ops.example/wb/")
    line.config = line.config.model_copy(update={"environment": "production", "dashboard": dashboard})
    line.check(0, queue("a/b c", 75, depth=412, arrivals=90.5, throughput=30.0, processes=4), queue("healthy"))
    [sent] = rendered(line)
    for part in ("production", "main/a/b c", "75 s", "10 s", "depth 412", "90.5", "throughput/min 30", "processes 4"):
        assert part in sent["text"]
    assert "<https://ops.example/wb/queues/main/a%2Fb%20c|" in json.dumps(sent)
    assert "healthy" not in json.dumps(sent)


def test_only_the_all_clear_says_resolved():
    line = Timeline(repeat=10)
    for at in range(20):
        line.check(at, queue(wait=11 if at < 12 else 0))
    assert ["resolved" in json.dumps(sent).lower() for sent in rendered(line)] == [False, False, True]


def test_hundreds_of_queues_share_a_few_messages_that_name_them_all():
    line, names = Timeline(), [f"tenant-{number:03}" for number in range(400)]
    line.check(0, *(queue(name, 11) for name in names))
    messages = rendered(line)
    assert len(messages) <= 10
    assert not any(map(fault_in, messages))
    assert sorted(re.findall(r"tenant-\d+", json.dumps([sent["blocks"] for sent in messages]))) == names


def test_a_delayed_message_says_when_it_dates_from():
    line = Timeline()
    line.check(0, queue(wait=11))
    assert "dates from 1970-01-01 00:00:00 UTC" in message(line.notifications[0], 600)["text"]


NAMES = st.builds(
    str.__mul__, st.sampled_from(["<!channel>", "&", "a\n", "*x*", "\x1b", "é", "q"]), st.integers(1, 900)
)


@given(st.lists(NAMES, min_size=1, max_size=30, unique=True))
def test_any_names_stay_text_and_within_slacks_limits(names):
    line = Timeline()
    for at in (0, 1, 9):
        line.check(at, *(queue(name, 11 * (at == 0)) for name in names))
    for sent in rendered(line):
        assert fault_in(sent) is None
        assert {block["text"]["type"] for block in sent["blocks"]} == {"plain_text"}
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)|(?<!\\)\\u001b", json.dumps(sent))


@pytest.mark.parametrize("number", [1, 6, 400])
def test_every_alert_and_all_clear_links_to_its_page(number):
    line, names = Timeline(), [f"tenant-{each}" for each in range(number)]
    line.config = line.config.model_copy(update={"dashboard": DashboardSettings(url="https://ops.example/wb")})
    for at in (0, 1, 9):
        line.check(at, *(queue(name, 11 * (at == 0)) for name in names))
    messages = rendered(line)
    assert not any(map(fault_in, messages))
    links = re.findall(r"<https://ops.example/wb/queues/main/([^|]+)\|", json.dumps(messages))
    assert sorted(links) == sorted(names * 2)


@pytest.mark.parametrize(
    ("kind", "name", "page"),
    [
        ("long_wait", "..", "/queue?connection=main&queue=.."),
        ("crashed", "a&b", "/failed?connection=main&queue=a%26b&reason=crashed"),
        ("in_doubt", "q", "/in-doubt"),
        ("supervisor_silent", None, "/supervisors"),
        ("redis_unreachable", None, "/incidents"),
    ],
)
def test_each_kind_has_a_page(kind, name, page):
    settings = config().model_copy(update={"dashboard": DashboardSettings(url="https://ops.example")})
    assert Findings(settings, Status(at=0)).alert(kind, "", name and queue(name)).url == f"https://ops.example{page}"


def test_an_alert_about_one_job_leads_to_that_job():
    settings = config().model_copy(update={"dashboard": DashboardSettings(url="https://ops.example")})
    alert = Findings(settings, Status(at=0)).alert("crashed", "", queue(), count=1, job_ids=["a&b"])
    assert alert.url == "https://ops.example/job?connection=main&id=a%26b"


def test_an_all_clear_gives_the_peak_and_leaves_out_the_time_it_waited_to_be_sure():
    line = Timeline(resolve_after=30)
    for at, wait in [(0, 11), (80, 91), (130, 40), (149, 0), (179, 0)]:
        line.check(at, queue(wait=wait))
    assert "resolved after 2 min 30 s. The peak wait was 91 s." in rendered(line)[-1]["text"]
