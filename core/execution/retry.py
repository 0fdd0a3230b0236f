"""Whether a job runs again, and after what delay. Adapters report the facts and carry the answer out."""

from typing import Literal, NamedTuple

from watchbill.core.job import CrashRule
from watchbill.core.policies.policy import Policy
from watchbill.core.policies.verdicts import RefusedError, ending_of

DEFAULT_MAX_CRASHES = 3

# "crash": the job's process died. "host_lost": its whole worker went away. "stop": a user stopped it.
End = Literal["error", "timeout", "crash", "host_lost", "stop", "in_doubt"]


class FrameworkRules(NamedTuple):
    """What the framework's own settings say about one job."""

    has_retry: bool = False  # it retries by itself, up to a limit of its own
    max_retries: int | None = None  # as set on the task
    delay: Literal["none", "default", "chosen"] = "none"  # where the delay of the framework's retry comes from
    redelivers: Literal["never", "host_lost", "any_crash"] = "never"  # when its own worker delivers a lost job again
    retries_after: tuple[End, ...] = ()  # the losses that its own retry follows
    crash_spends_retry: bool = False  # it has one count for errors and crashes


class Decision(NamedTuple):
    # "framework": its own settings decide. "no": we send no retry. "never": nor may the framework.
    again: Literal["yes", "framework", "no", "never"]
    delay: float | None  # for a retry, whoever sends it; None keeps the framework's


def decide(
    policy: Policy, rules: FrameworkRules, attempt: int, end: End, error: BaseException | None = None
) -> Decision:
    """`attempt` counts from 1. After a crash or a lost host, ask only once `crash_rule` allows no more reruns."""
    if end == "in_doubt" or (end == "timeout" and policy.fail_on_timeout) or _is_final(policy, error):
        return Decision("never", None)
    if end == "stop":
        return Decision("no", None)
    tries, delay = tries_of(policy, rules), _delay(policy, rules, attempt)
    left_to_framework = tries in (None, 1) and "tries" not in policy.own
    if end in ("crash", "host_lost"):
        counted = policy.max_crashes is not None or (rules.crash_spends_retry and crash_rule(policy, rules).limit)
        allowed = left_to_framework and end in rules.retries_after and not counted
        return Decision("framework" if allowed else "never", delay)
    if tries and attempt < tries:
        return Decision("yes", delay)
    return Decision("framework" if left_to_framework else "no", delay)


def decide_from_error(policy: Policy, attempt: int, error: BaseException) -> Decision:
    """For a job that no Watchbill worker runs, where only the exception says how it ended."""
    cut_off: End = "in_doubt" if policy.idempotency_key is not None and policy.on_doubt == "fail" else "timeout"
    return decide(policy, FrameworkRules(), attempt, cut_off if ending_of(error) == "cut_off" else "error", error)


def tries_of(policy: Policy, rules: FrameworkRules) -> int | None:
    """The attempts that any exception gets. A job's policy beats the framework's, which beats a supervisor's."""
    if policy.tries is None or "tries" in policy.own:
        return policy.tries
    if rules.has_retry:
        return None
    return policy.tries if rules.max_retries is None else rules.max_retries + 1


def crash_rule(policy: Policy, rules: FrameworkRules) -> CrashRule:
    """How often the ledger reruns a job that was cut off. It is stored with the claim, for any host to apply."""
    if policy.max_crashes is not None:
        return CrashRule(policy.max_crashes)
    # A supervisor's tries still cover crashes where the job's own retry covers only errors.
    for_crashes = None if rules.crash_spends_retry or rules.max_retries == 0 else policy.tries
    rerun_in_doubt = policy.idempotency_key is not None and policy.on_doubt == "rerun"
    if (tries_of(policy, rules) or for_crashes or 1) > 1 or rerun_in_doubt:
        return CrashRule(DEFAULT_MAX_CRASHES)
    return CrashRule(0 if rules.redelivers == "never" else DEFAULT_MAX_CRASHES, rules.redelivers == "host_lost")


def _is_final(policy: Policy, error: BaseException | None) -> bool:
    """An entry of dont_retry_on, by class or by short or dotted name, covers its subclasses."""
    return isinstance(error, RefusedError) or any(
        spelling in policy.dont_retry_on
        for kind in (() if error is None else type(error).__mro__)
        for spelling in (kind, kind.__name__, f"{kind.__module__}.{kind.__qualname__}")
    )


def _delay(policy: Policy, rules: FrameworkRules, attempt: int) -> float | None:
    ours = rules.delay == "none" or "backoff" in policy.own or (rules.delay == "default" and policy.backoff is not None)
    return policy.delay(attempt - 1) if ours else None
