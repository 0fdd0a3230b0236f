"""Jobs that fail: many more than usual, past the retry budget, or with an outcome that nobody knows."""

from collections import defaultdict

from watchbill.alerts.survey import Survey
from watchbill.core.figures import count
from watchbill.core.ledger.failed import FailedJob, Filter
from watchbill.core.metrics import Metrics
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus

MIN_SHARE = 0.1  # of attempts; under it, failures are the noise of a busy queue
BASELINE = 1800
MAX_READ = 500  # failed jobs read for each reason and connection


def jump(project: Project, survey: Survey) -> None:
    if not (least := survey.config.alerts.failure_jump):
        return
    for queue in survey.queues():
        if not (failures := queue.failures):
            continue
        share = failures / max(queue.throughput or 0, failures)
        message = f"{count(failures, 'job')} failed in the last minute, {share:.0%} of those that ran."
        alert = survey.alert("failure_jump", message, queue, fix="`watchbill failed list` shows the errors.")
        if alert.key in survey.open_keys:
            # A jump that lasts becomes its own baseline, which must not pass for a recovery.
            if failures >= least / 2 and share >= MIN_SHARE / 2:
                survey.add(alert)
        elif failures >= least and share >= MIN_SHARE:
            usual = _usual_share(project, queue, survey.status.at)
            if share >= min(3 * usual, usual + 0.3):
                survey.add(alert)


def _usual_share(project: Project, queue: QueueStatus, now: float) -> float:
    points = Metrics(project).series(queue.connection, queue.queue, span=BASELINE)
    earlier = [point for point in points if point.at + point.seconds <= now - 120]
    ran = sum((point.throughput or 0) * point.seconds for point in earlier)
    return sum((point.failures or 0) * point.seconds for point in earlier) / ran if ran else 0


def budget_spent(project: Project, survey: Survey) -> None:
    lately = survey.status.at - max(120, 2 * survey.config.alerts.interval)
    for connection in survey.connections():
        refused = _failed(project, connection, "budget_spent")
        for queue in _queues(survey, connection, refused):
            held = queue.held_by.get("retry_budget", 0)
            failed = sum(job.failed_at > lately for job in refused.get(queue.queue, ()))
            if held or failed:
                message = f"The retry budget is spent: {count(held, 'job')} held, and {failed} failed for it."
                fix = "Mend what the jobs fail on; more retries would only add to its load."
                survey.add(survey.alert("budget_spent", message, queue, fix=fix))


def in_doubt(project: Project, survey: Survey) -> None:
    for connection in survey.connections():
        doubted = _failed(project, connection, "in_doubt")
        for queue in _queues(survey, connection, doubted):
            if found := doubted.get(queue.queue):
                # Ids and class names only: an idempotency key is made of the job's arguments.
                named = ", ".join(f"{job.job} {job.id}" for job in found[:3]) + (", ..." if len(found) > 3 else "")
                message = f"{count(len(found), 'job')} in doubt, cut off before the outcome was known: {named}."
                fix = "Check each: `watchbill failed forget ID` if it took effect, `watchbill failed retry ID` if not."
                since = found[-1].failed_at
                survey.add(survey.alert("in_doubt", message, queue, fix=fix, count=len(found), since=since))
        if sum(map(len, doubted.values())) == MAX_READ:  # Older ones, in other queues, went unread.
            survey.unknown.update(("in_doubt", connection, queue.queue) for queue in survey.queues())


def _failed(project: Project, connection: str, reason: str) -> dict[str, list[FailedJob]]:
    """By queue, newest first."""
    listed, where, found = project.failed(connection), Filter(reason=reason), defaultdict(list)
    if listed.count(where):
        for job in listed.page(where, limit=MAX_READ)[0]:
            found[job.queue].append(job)
    return dict(found)


def _queues(survey: Survey, connection: str, failed: dict[str, list[FailedJob]]) -> list[QueueStatus]:
    """A connection's queues, with those that only its failed jobs still name."""
    known = {queue.queue: queue for queue in survey.queues() if queue.connection == connection}
    return [*known.values(), *(QueueStatus(connection=connection, queue=name) for name in failed if name not in known)]
