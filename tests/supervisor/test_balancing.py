from collections import Counter

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.looking import only_celery, only_rq, processes, summary, supervisors
from support.waiting import until

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.fleet.roster import Fleet
from watchbill.core.supervisor.pool.offers import Occupancy


def test_a_pool_grows_from_zero_for_a_backlog_and_shrinks_back(site):
    site.configure(min_processes=0, max_processes=4, wait_target=0.5, balance_cooldown=0, balance_max_shift=4)
    site.start()
    assert processes(site) == 0
    site.send_many("gated", [(f"j{n}",) for n in range(12)])
    until(lambda: len(site.tags("start")) == 4 and processes(site) == 4)
    assert summary(site).listed == 8  # nothing is hoarded
    site.raise_flag("go")
    until(lambda: len(site.tags("end")) == 12 and processes(site) == 0, timeout=120)
    assert all(decision.reason for decision in until(lambda: Fleet(site.project().store).decisions("main", "q")))


def test_a_flood_leaves_the_other_queue_its_floor(site):
    site.configure(queues=["q", "mail"], max_processes=3, wait_target=0.5)
    site.start()
    site.send_many("gated", [(f"import{n}",) for n in range(10)])
    until(lambda: len(site.tags("start")) == 2)
    site.send("quick", "reset", queue="mail")
    until(lambda: site.tags("end") == ["reset"])


@only_celery
def test_priorities_and_queue_order_are_kept(site):
    site.configure(queues=["high", "q"], balance=False, max_processes=1)
    site.send("quick", "low")
    for priority in (9, 0, 5):
        site.send("quick", f"high{priority}", queue="high", priority=priority)
    site.start()
    until(lambda: len(site.tags("end")) == 4)
    assert site.tags("start") == ["high0", "high5", "high9", "low"]


@pytest.mark.slow
def test_the_fast_lane_serves_a_reset_behind_imports_which_keep_their_order(site):
    site.configure(min_processes=2, max_processes=2, fast_lane=True, wait_target=0.5)
    fleet = site.start()
    site.send("quick", "earlier reset")
    site.send("sleep", "earlier import", 0.7)
    until(lambda: len(site.tags("end")) == 2 and not summary(site).running)
    imports = [f"import{n}" for n in range(40)]
    site.send("sleep", "blocker", 600)
    site.send_many("sleep", [(tag, 0) for tag in imports])
    site.send("quick", "reset")
    until(lambda: site.tags("end", "reset"))

    assert site.tags("start", "import") == []
    assert [row["depth"] for row in site.ask("status")["queues"] if row["queue"] == "q"] == [40]
    fleet.send_signal(3)  # SIGQUIT
    fleet.wait()
    site.stock_worker()
    until(lambda: len(site.tags("end", "import")) == 40)
    assert site.tags("start", "import") == imports


@only_rq
def test_an_idle_pool_is_woken_where_redis_refuses_tracking(site):
    site.redis.execute_command("ACL", "SETUSER", "default", "-client")
    site.configure(max_processes=1)
    fleet = site.start()
    site.send("quick", "j")
    until(lambda: site.tags("end") and "refuses client tracking" in site.log(fleet))


def test_processes_are_niced_and_say_what_they_do(site):
    site.configure(max_processes=1, nice=5)
    site.start()
    site.send("gated", "j")
    job = psutil.Process(until(lambda: site.events("start"))[0]["pid"])
    assert job.nice() == psutil.Process().nice() + 5
    assert " ".join(job.cmdline()).strip() == "watchbill: pool: running jobs.gated from q"
    assert " ".join(psutil.Process(supervisors(site)[0].pid).cmdline()).strip() == "watchbill: pool: pool"
    if site.framework == "celery":
        until(lambda: site.celery().control.inspect(limit=1, timeout=2).ping())
    titles = [" ".join(child.cmdline()).strip() for child in psutil.Process(supervisors(site)[0].pid).children()]
    assert "watchbill: pool: sidecar" in titles


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 6), st.booleans()), min_size=1, max_size=4),
    st.integers(0, 9),
)
def test_offers_keep_within_shares_and_leave_the_lane_free(rows, turn):
    names = [f"q{n}" for n in range(len(rows))]
    shares, fast, slow, lanes = ({name: row[n] for name, row in zip(names, rows, strict=True)} for n in range(4))
    running = Counter(fast) + Counter(slow)
    occupancy = Occupancy(
        SupervisorSettings(queues=names), shares, {name for name in names if lanes[name]}, running, Counter(slow)
    )
    for name in names:
        offers = [offer for offer in occupancy.within_shares(set(names), turn) if offer.queue == name]
        assert sum(offer.jobs for offer in offers) == max(0, shares[name] - running[name])
        if lanes[name] and shares[name] > 1:
            assert sum(offer.jobs for offer in offers if offer.slow) <= max(0, shares[name] - 1 - slow[name])
