"""The wait that follows a time in which Redis did not answer."""

import shlex

from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.case import Case, Diagnosis
from watchbill.core.diagnosis.more_workers import add_processes
from watchbill.core.figures import seconds

RETURN_S = 30  # after this long, workers that do nothing have a fault of their own
FLUSH_S = 10  # producers that were blocked send their jobs within this


def just_after(case: Case) -> Diagnosis | None:
    """At first the workers look hung or gone, and the jobs that it caught look slow."""
    return redis_outage(case) if case.outage and case.at - case.outage.ended <= RETURN_S else None


def redis_outage(case: Case) -> Diagnosis | None:
    if case.outage is None:
        return None
    queue, (began, over) = case.queue, case.outage
    lasted, since, wait = over - began, case.at - over, queue.wait_s or 0
    before = [point for point in case.points if began - 30 < point.at + point.seconds <= began]
    late_before = wait > since + lasted + queue.threshold_s or any(
        (point.wait_s or 0) > queue.threshold_s for point in before
    )
    # It answers for a wait of about its own length, for as long as the jobs that it delayed are being worked off.
    if late_before or wait > 2 * lasted + queue.threshold_s / 2 or since > wait + FLUSH_S + lasted:
        return None
    watch = Action(do=Do.WATCH_RECOVERY, name=shlex.quote(queue.queue))
    server, check = ("Redis", [Action(do=Do.CHECK_REDIS)]) if queue.consumers is None else ("RabbitMQ or the store", [])
    return Diagnosis(
        cause="redis_outage",
        evidence=f"{server} did not answer for {seconds(lasted)}, until {seconds(max(0, since))} ago. "
        "No job could start in that time.",
        actions=[add_processes(case) if since > RETURN_S else watch, *check],
        figures={"outage_s": lasted, "ended_s_ago": since, "depth": queue.depth},
    )
