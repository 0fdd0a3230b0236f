"""Jobs that fail: many more than usual, past the retry budget, or in a way that a person must decide about."""

from collections import defaultdict

from watchbill.alerts.detect.findings import Findings
from watchbill.core.figures import count
from watchbill.core.ledger.failed import FailedJob, Filter
from watchbill.core.metrics import Metrics
from watchbill.core.operations.failures import ledgers
from watchbill.core.project import Project
from watchbill.core.status import QueueStatus, Status

MIN_SHARE = 0.1  # of attempts; under it, failures are the noise of a busy queue
BASELINE = 1800
MAX_READ = 500  # failed jobs read for each reason and connection


def jump(project: Project, findings: Findings) -> None:
    if not (least := findings.config.alerts.failure_jump):
        return
    for queue in findings.queues():
        if not (failures := queue.failures):
            continue
        share = failures / max(queue.throughput or 0, failures)
        message = f"{count(failures, 'job')} failed in the last minute, {share:.0%} of those that ran."
        alert = findings.alert("failure_jump", message, queue, fix="`watchbill failed list` shows the errors.")
        if alert.key in findings.open_keys:
            # A jump that lasts becomes its own baseline, which must not pass for a recovery.
            if failures >= least / 2 and share >= MIN_SHARE / 2:
                findings.add(alert)
        elif failures >= least and share >= MIN_SHARE:
            usual = _usual_share(project, queue, findings.status.at)
            if share >= min(3 * usual, usual + 0.3):
                findings.add(alert)


def _usual_share(project: Project, queue: QueueStatus, now: float) -> float:
    points = Metrics(project).series(queue.connection, queue.queue, span=BASELINE)
    earlier = [point for point in points if point.at + point.seconds <= now - 120]
    ran = sum((point.throughput or 0) * point.seconds for point in earlier)
    return sum((point.failures or 0) * point.seconds for point in earlier) / ran if ran else 0


def budget_spent(project: Project, findings: Findings) -> None:
    lately = findings.status.at - max(120, 2 * findings.config.alerts.interval)
    for connection in findings.connections():
        refused = _failed(project, connection, "budget_spent")
        for queue in _queues(findings, connection, refused):
            held = queue.held_by.get("retry_budget", 0)
            failed = sum(job.failed_at > lately for job in refused.get(queue.queue, ()))
            if held or failed:
                message = f"The retry budget is spent: {count(held, 'job')} held, and {failed} failed for it."
                fix = "Fix the service that the jobs fail on. More retries would only add to its load."
                findings.add(findings.alert("budget_spent", message, queue, fix=fix))


def in_doubt(project: Project, findings: Findings) -> None:
    fix = "Check each: `watchbill failed forget ID` if it took effect, `watchbill failed retry ID` if not."
    _awaiting(project, findings, "in_doubt", "in doubt, cut off before the outcome was known", fix)


def crashed(project: Project, findings: Findings) -> None:
    fix = "Check what each had done, then `watchbill failed retry ID` or `watchbill failed forget ID`."
    _awaiting(project, findings, "crashed", "crashed, and will not run again until someone decides", fix)


def _awaiting(project: Project, findings: Findings, reason: str, what: str, fix: str) -> None:
    for connection in _ledgers(project, findings):
        listed = _failed(project, connection, reason)
        partial = sum(map(len, listed.values())) == MAX_READ  # Older ones went unread.
        for queue in _queues(findings, connection, listed):
            if found := listed.get(queue.queue):
                # Ids and class names only: an idempotency key is made of the job's arguments.
                named = ", ".join(f"{job.job} {job.id}" for job in found[:3]) + (", ..." if len(found) > 3 else "")
                message = f"{'At least ' * partial}{count(len(found), 'job')} {what}: {named}."
                times = {"since": min(found[-1].failed_at, findings.status.at), "newest_at": found[0].failed_at}
                ids = [job.id for job in found[:3]]
                findings.add(findings.alert(reason, message, queue, fix=fix, count=len(found), job_ids=ids, **times))
            elif partial:
                findings.unknown.add((reason, connection, queue.queue))


def list_full(project: Project, findings: Findings) -> None:
    for connection in _ledgers(project, findings):
        if (usage := project.failed(connection).usage()).overfull:
            message = (
                f"Jobs that await a decision ({usage.awaiting:,}) take {usage.awaiting_bytes / 2**20:.3g} MB, and the "
                f"failed list may hold {usage.max_bytes / 2**20:.3g} MB. They are kept, so other failed jobs are not."
            )
            fix = "Retry or forget the crashed and in-doubt jobs, or raise [failed] max_mb."
            findings.add(findings.alert("failed_list_full", message, None, connection=connection, fix=fix))


def awaiting_counts(project: Project, status: Status) -> list[int]:
    """Cheap enough for every sample."""
    readable = [project.failed(name) for name in ledgers(project) if name not in status.unreachable]
    return [listed.count(Filter(reason=reason)) for listed in readable for reason in ("crashed", "in_doubt")]


def _ledgers(project: Project, findings: Findings) -> list[str]:
    return [name for name in ledgers(project) if name not in findings.status.unreachable]


def _failed(project: Project, connection: str, reason: str) -> dict[str, list[FailedJob]]:
    """By queue, newest first."""
    listed, where, found = project.failed(connection), Filter(reason=reason), defaultdict(list)
    if listed.count(where):
        for job in listed.page(where, limit=MAX_READ)[0]:
            found[job.queue].append(job)
    return dict(found)


def _queues(findings: Findings, connection: str, failed: dict[str, list[FailedJob]]) -> list[QueueStatus]:
    """A connection's queues, with those that only its failed jobs still name."""
    known = {queue.queue: queue for queue in findings.queues() if queue.connection == connection}
    return [*known.values(), *(QueueStatus(connection=connection, queue=name) for name in failed if name not in known)]
