"""Causes in the jobs themselves: they fail and return, block one another, or have slowed."""

import shlex

from watchbill.core.diagnosis.actions import Action, Do
from watchbill.core.diagnosis.baseline import BASELINE_JOBS, Split
from watchbill.core.diagnosis.case import Case, Diagnosis, Figures
from watchbill.core.diagnosis.more_workers import add_with_care
from watchbill.core.figures import count, per_minute, seconds
from watchbill.core.metrics.point import busy, ended, merge

STORM = 0.3  # of attempts
SLOWED = 1.5  # times the runtime before
APART = 5  # times, between the runtimes of a fast class and a slow one
FALLEN = 0.65  # of the completions before


def retry_storm(case: Case) -> Diagnosis | None:
    now = case.whole.now
    retries, held = now.retries or 0, case.queue.held_by.get("retry_budget", 0)
    storm = retries * now.seconds / 60 >= 5 and retries >= STORM * (now.throughput or 0)
    if not storm and held <= (case.queue.depth or 0):
        return None
    job = max(case.classes, key=lambda name: case.classes[name].now.retries or 0, default=None)
    share = retries / now.throughput if now.throughput else 0
    evidence = f"In the last {seconds(now.seconds)}, {share:.0%} of attempts failed and came back"
    evidence += f", most of them {job}." if job and retries else "."
    actions = [Action(do=Do.MEND_FAILURES, name=job or "the job")]
    if held:
        evidence = f"{evidence if retries else ''} The retry budget holds {count(held, 'job')}.".lstrip()
    else:
        actions.append(Action(do=Do.SPACE_RETRIES))
    figures: Figures = {"job": job, "retries": case.queue.retries, "throughput": case.queue.throughput, "held": held}
    return Diagnosis(cause="retry_storm", evidence=evidence, actions=actions, figures=figures)


def slowdown(split: Split) -> float:
    """How many times longer jobs take than before the backlog; 1 if too few have ended to say."""
    before, now = split
    if ended(before) < BASELINE_JOBS - 0.5 or ended(now) < 1.5 or not (before.runtime_ms and now.runtime_ms):
        return 1
    # The mean sees a slow tail. The median sees past the slow jobs that a short baseline may already hold.
    times = max(now.runtime_ms / before.runtime_ms, (now.runtime_p50_ms or 0) / (before.runtime_p50_ms or 1))
    noise = 3 * ((before.runtime_cv2 or 0) / ended(before) + (now.runtime_cv2 or 0) / ended(now)) ** 0.5
    return times if times > 1 + min(noise, 2) else 1


def slowed_class(case: Case) -> tuple[str, Split] | None:
    """The class that has lost the most process time by slowing, if that is much of all the time spent."""
    splits = case.classes or {"": case.whole}
    lost = {job: busy(split.now) * (1 - 1 / slowdown(split)) for job, split in splits.items()}
    job = max(lost, key=lambda name: lost[name])
    if slowdown(splits[job]) < SLOWED or sum(lost.values()) < 0.3 * busy(case.whole.now):
        return None
    return job, splits[job]


def head_of_line(case: Case) -> Diagnosis | None:
    runtimes = {job: split.now.runtime_ms or split.before.runtime_ms for job, split in case.classes.items()}
    slow = max(case.classes, key=lambda job: busy(case.classes[job].now), default=None)
    if slow is None or busy(case.classes[slow].now) <= busy(case.whole.now) / 2 or slowed_class(case):
        return None
    slow_ms = runtimes[slow] or 0
    for fast, split in case.classes.items():
        history = merge(case.jobs[fast])
        fast_ms = runtimes[fast] or history.runtime_ms
        if fast_ms is None or fast_ms * APART > slow_ms or ended(history) < 2.5:
            continue
        # A class that merely stopped coming has not collapsed.
        if not (case.waiting.get(fast) or split.now.arrivals):
            continue
        usual = split.before.throughput or split.now.arrivals or history.throughput or 0
        done = split.now.throughput or 0
        if done >= FALLEN * usual:
            continue
        share = busy(case.classes[slow].now) / sum(busy(each.now) for each in case.classes.values())
        return Diagnosis(
            cause="head_of_line",
            evidence=f"{fast} ({seconds(fast_ms / 1000)} each) is down from {per_minute(usual)} to {per_minute(done)}, "
            f"behind {slow} ({seconds(slow_ms / 1000)} each), which takes {share:.0%} of process time.",
            # Moving the class does nothing for the jobs that are already in the queue.
            actions=[Action(do=Do.MOVE_JOB, name=slow), *add_with_care(case)],
            figures={
                "fast_job": fast,
                "slow_job": slow,
                "fast_runtime_ms": fast_ms,
                "slow_runtime_ms": slow_ms,
                "fast_throughput_before": usual,
                "fast_throughput": done,
            },
        )
    return None


def slower_jobs(case: Case) -> Diagnosis | None:
    if case.whole.now.runtime_ms is None:
        return _completions_fell(case)
    if not (slowed := slowed_class(case)):
        return None
    job, (before, now) = slowed
    was_ms = (now.runtime_ms or 0) / slowdown(slowed[1])
    evidence = (
        f"In the last {seconds(now.seconds)}, {job or 'a job'} took {seconds((now.runtime_ms or 0) / 1000)}, "
        f"up from {seconds(was_ms / 1000)} before the backlog."
    )
    look = Action(do=Do.FIND_SLOWDOWN, name=job or "these jobs")
    calls = next((calls for calls in case.slow_calls if calls.job == job), None)
    if calls:
        evidence += f" It made {count(calls.count, 'slow call')} to {calls.host}, of {seconds(calls.mean_s)} each."
        look = Action(do=Do.CHECK_HOST, name=job, host=calls.host)
    figures: Figures = {"job": job or None, "runtime_ms": now.runtime_ms, "runtime_ms_before": was_ms}
    figures |= {"throughput": case.queue.throughput, "throughput_before": before.throughput, "host": look.host}
    return Diagnosis(cause="slower_jobs", evidence=evidence, actions=_while_slow(case, look), figures=figures)


def _while_slow(case: Case, look: Action) -> list[Action]:
    *suspicion, more = add_with_care(case)
    if suspicion:
        return [*suspicion, more, look]
    if more.do in (Do.WAIT, Do.AWAIT_TRIAL):
        return [look, more]
    return [more, look, Action(do=Do.COMPARE_THROUGHPUT, name=shlex.quote(case.queue.queue))]


def _completions_fell(case: Case) -> Diagnosis | None:
    """Slower jobs as they show on workers that record no runtimes."""
    before, now = case.whole
    if not (before.throughput and now.throughput) or ended(before) < 10 or now.throughput > FALLEN * before.throughput:
        return None
    if (now.processes or 0) < 0.8 * (before.processes or 0):
        return None
    queue, look = case.queue, Action(do=Do.FIND_SLOWDOWN, name="these jobs")
    return Diagnosis(
        cause="slower_jobs",
        evidence=f"Throughput has fallen by {1 - now.throughput / before.throughput:.0%} since before the backlog, "
        "though no worker was seen to stop.",
        actions=[*_while_slow(case, look), Action(do=Do.RECORD_RUNTIMES)],
        figures={"throughput": queue.throughput, "throughput_before": before.throughput, "arrivals": queue.arrivals},
    )
