"""Causes in which nothing is being done: the queue is paused, unserved, or its workers hang."""

import shlex
from collections.abc import Sequence

from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis
from watchbill.core.diagnosis.more_workers import add_processes
from watchbill.core.figures import count, seconds
from watchbill.core.metrics import Point
from watchbill.core.metrics.point import busy, ended, merge

STUCK_S = 5  # no job is called stuck sooner
STUCK_UNSEEN_S = 10  # nor sooner than this, where no job has been seen to end
STUCK_NEW_S = 60  # nor this, beside a class that is new: the runtimes of the others say nothing of it
STUCK_TIMES = 4  # the slowest that jobs have been
STILL_S = 5  # with nothing known of the workers, a queue must be seen not to move for this long


def paused(case: Case) -> Diagnosis | None:
    queue = case.queue
    # A pause does not stop the framework's own workers.
    if not queue.paused or (not case.live and merge(case.points[-2:]).throughput):
        return None
    return Diagnosis(
        cause="paused",
        evidence=f"The queue is paused, with {count(queue.depth or 0, 'job')} waiting.",
        actions=_how_to_resume(case),
        figures={"depth": queue.depth},
    )


def _how_to_resume(case: Case) -> list[Action]:
    if case.pauses is None:
        return [Action(do=Do.CONTINUE, name=" --all")]
    options = (
        "".join(f" --{scope} {shlex.quote(name)}" for scope, name in pause._asdict().items() if name is not None)
        for pause in case.pauses
    )
    return [Action(do=Do.CONTINUE, name=each) for each in options] or [Action(do=Do.RESUME_WORKERS)]


def no_workers(case: Case) -> Diagnosis | None:
    queue = case.queue
    if queue.overdue_s and not queue.depth and not case.live and queue.overdue_s > STILL_S:
        return Diagnosis(
            cause="no_workers",
            evidence=f"Held or scheduled jobs have been due for {seconds(queue.overdue_s)}, and nothing releases them.",
            actions=[Action(do=Do.START_RELEASER)],
            figures={"overdue_s": queue.overdue_s},
        )
    # The jobs of a supervisor that has gone count as running until another takes them over.
    abandoned = bool(case.supervisors) and not case.live and not queue.processes
    if (queue.running and not abandoned) or _is_consumed(case) or any(state.processes for state in case.live):
        return None
    if queue.processes:
        return _only_registered(case)
    if queue.processes is None and not _seen_still(case) and not (abandoned and not merge(case.points[-1:]).throughput):
        return None
    return Diagnosis(
        cause="no_workers",
        evidence=f"{count(queue.depth or 0, 'job')} waiting, and no worker is taking from the queue.",
        actions=[_how_to_staff(case)],
        figures={"depth": queue.depth, "processes": queue.processes},
    )


def _is_consumed(case: Case) -> bool:
    """Whether workers that are not ours hold its jobs, or RabbitMQ counts some."""
    return bool(case.queue.prefetched or (case.queue.consumers and case.queue.other_workers))


def _only_registered(case: Case) -> Diagnosis | None:
    """An RQ worker that was killed stays registered for minutes."""
    queue = case.queue
    if queue.running is None or queue.busy_elsewhere or merge(case.points[-2:]).running or not _seen_still(case):
        return None
    return Diagnosis(
        cause="no_workers",
        evidence=f"{count(queue.depth or 0, 'job')} waiting, and none is being taken. "
        f"The {count(queue.processes or 0, 'worker')} that RQ lists as idle must have died.",
        actions=[Action(do=Do.START_DEAD_WORKERS)],
        figures={"depth": queue.depth, "processes": queue.processes},
    )


def _seen_still(case: Case) -> bool:
    last = merge(case.points[-2:])
    return last.throughput == 0 and min(last.seconds, case.queue.wait_s or 0) >= min(STILL_S, case.queue.threshold_s)


def _how_to_staff(case: Case) -> Action:
    for state in case.supervisors:
        if state.state == "failing":
            return Action(do=Do.MEND_BOOT, name=state.name, host=state.host)
        if state.silent:
            return Action(do=Do.START_RUN_ON_HOST, name=state.name, host=state.host)
    if case.live:
        return add_processes(case)
    if case.configured:
        return Action(do=Do.START_RUN, name=case.configured[0])
    return Action(do=Do.START_WORKER, name=case.queue.queue)


def stuck_workers(case: Case) -> Diagnosis | None:
    queue = case.queue
    running, longest = queue.running or 0, queue.longest_running_s
    unseen = queue.running is None and (queue.processes or _is_consumed(case))
    if longest is None and (running or unseen) and _seen_still(case):
        # Workers that do not say what they run have been at it for as long as the queue has stood still.
        running, longest = running or queue.processes or 1, min(queue.wait_s or 0, _still_s(case))
    if not running or not longest or running < (queue.processes or 0) / 2:
        return None
    usual = _slowest_s(case)
    if longest < (STUCK_UNSEEN_S if usual is None else max(STUCK_S, STUCK_TIMES * usual)):
        return None
    if usual is not None and longest < STUCK_NEW_S and any(map(_never_ended, case.jobs.values())):
        return None
    end = case.points[-1].at + case.points[-1].seconds if case.points else 0
    reach = min(longest, 20)
    lately = merge([point for point in case.points if point.at >= end - reach] or case.points[-1:])
    # Jobs that end account for the time of the processes that still work; the others hang.
    if busy(lately) > 0.35 * running or (ended(lately) and lately.runtime_ms is None):
        return None
    history = (
        "none has been seen to end, so they may only be long"
        if usual is None
        else f"jobs here have taken {seconds(usual)} at most"
    )
    evidence = f"{count(running, 'job')} running, the longest for {seconds(longest)}; {history}."
    if unseen and queue.processes:
        evidence = f"No job has ended for {seconds(longest)}, on {count(queue.processes, 'process')}; {history}."
    elif unseen:
        taken = count(queue.prefetched, "job") if queue.prefetched else "jobs"
        evidence = (
            f"Workers have taken {taken} and moved none on for {seconds(longest)}: "
            "they hang, are in long jobs, or have just died."
        )
    return Diagnosis(
        cause="stuck_workers",
        evidence=evidence,
        actions=[Action(do=Do.RESTART_HUNG)],
        figures={"running": queue.running or queue.processes, "longest_running_s": longest, "usual_runtime_s": usual},
    )


def _never_ended(points: Sequence[Point]) -> bool:
    return any(point.arrivals for point in points) and not any(point.throughput for point in points)


def _still_s(case: Case) -> float:
    still = 0.0
    for point in reversed(case.points):
        if point.throughput != 0:
            break
        still += point.seconds
    return still


def _slowest_s(case: Case) -> float | None:
    known = merge(case.points).runtime_p99_ms or case.queue.runtime_p99_ms
    if known is not None or case.earlier_slowest_ms:
        return max(known or 0, case.earlier_slowest_ms or 0) / 1000
    fastest = max((point.throughput or 0 for point in case.points), default=0)
    return 60 * (case.queue.processes or case.queue.running or 1) / fastest if fastest else None
