"""What holds for any settings and any run of readings."""

from dataclasses import replace
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.balancer import Host, Memory, Reading, balance

times = st.floats(0, 1000)
readings = st.builds(
    Reading,
    depth=st.sampled_from([0, 0, 1, 2, 30, 10**6]),
    oldest_s=times,
    arrival_rate=st.none() | times,
    runtime_s=st.none() | times,
    running=st.integers(0, 12),
    paused=st.sampled_from([False, False, False, True]),
    longest_running_s=times,
    finished=st.integers(0, 500),
)


@st.composite
def runs(draw, **fixed):
    queues = "abcd"[: draw(st.integers(1, 4))]
    floor = draw(st.integers(0, 2))
    settings = {
        "queues": tuple(queues),
        "balance": draw(st.sampled_from(["auto", "simple", False])),
        "strategy": draw(st.sampled_from(["wait", "time", "size"])),
        "min_processes": floor,
        "max_processes": max(1, floor * len(queues) + draw(st.integers(0, 20))),
        "balance_max_shift": draw(st.none() | st.integers(1, 4)),
        "balance_cooldown": draw(st.none() | st.integers(0, 5)),
    }
    if (settings | fixed)["balance"] == "simple":
        settings["max_processes"] = max(settings["max_processes"], len(queues))
    step = st.tuples(st.sampled_from([0.125, 0.5, 4]), st.fixed_dictionaries(dict.fromkeys(queues, readings)))
    return SupervisorSettings(**settings | fixed), draw(st.lists(step, min_size=1, max_size=6))


def play(settings, steps, host=Host()):  # noqa: B008 - frozen
    memory, now, shares = Memory(), 0, {}
    for elapsed, seen in steps:
        now += elapsed
        seen = {queue: replace(reading, processes=shares.get(queue, 0)) for queue, reading in seen.items()}
        plan = balance(settings, seen, memory, now, host)
        assert plan == balance(settings, seen, memory, now, host)
        memory, shares = plan.memory, plan.shares
        yield now, seen, plan


@given(runs())
def test_floors_and_the_ceiling_hold_and_every_share_has_a_reason(run):
    settings, steps = run
    for _, _, plan in play(settings, steps):
        assert plan.processes <= settings.max_processes
        assert min(plan.shares.values()) >= settings.min_processes
        assert all(plan.reasons[queue].endswith(".") for queue in settings.queues)
        if settings.balance is False:
            assert set(plan.shares.values()) == {plan.processes}
        else:
            assert sum(plan.shares.values()) <= plan.processes


@given(runs(balance_max_shift=None, balance_cooldown=None))
def test_as_many_waiting_queues_have_a_process_as_the_ceiling_allows(run):
    settings, steps = run
    for _, seen, plan in play(settings, steps):
        waiting = [queue for queue, reading in seen.items() if reading.waiting]
        assert sum(plan.shares[queue] > 0 for queue in waiting) >= min(len(waiting), settings.max_processes)


@given(runs(balance="auto", balance_max_shift=2, balance_cooldown=3))
def test_shift_and_cooldown_bind_growing_and_shrinking(run):
    sizes = [(now, plan.processes) for now, _, plan in play(*run)]
    moves = [(now, after - before) for (_, before), (now, after) in pairwise(sizes) if after != before]
    assert all(abs(move) <= 2 for _, move in moves)
    assert all(later - earlier >= 3 for (earlier, _), (later, _) in pairwise(moves))


@given(runs(balance="auto"))
def test_the_pool_never_grows_past_one_process_a_job(run):
    settings, steps = run
    before = 0
    for _, seen, plan in play(settings, steps):
        useful = sum(max(settings.min_processes, reading.running + reading.waiting) for reading in seen.values())
        assert plan.processes <= max(before, useful)
        before = plan.processes


@given(runs(), st.integers(1, 12), st.integers(1, 5))
def test_hosts_that_grow_at_once_stay_within_the_fleet_limit(run, limit, hosts):
    settings, steps = run
    settings = settings.model_copy(update={"fleet_max_processes": limit})
    for plans in zip(*(play(settings, steps, Host(hosts, index)) for index in range(hosts)), strict=True):
        assert sum(plan.processes for _, _, plan in plans) <= limit


@given(runs(), st.integers(0, 30), st.integers(1, 30))
def test_a_fixed_size_is_obeyed_as_far_as_memory_allows(run, fixed, fit):
    for _, _, plan in play(*run, Host(fixed=fixed, memory_ceiling=fit)):
        assert plan.processes == min(fixed, fit)
