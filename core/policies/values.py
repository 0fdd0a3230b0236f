"""Whose a job is: the value that `fair_by` or a downstream's `per` takes from its arguments."""

from watchbill.core.masking import MASK, Masker
from watchbill.core.masking.arguments import digest
from watchbill.core.policies.keys import Values

NO_VALUE = ""  # shared by all jobs that lack the argument
_DIGEST, _SHOWN = 16, 80


def value_of(template: str, values: Values, masker: Masker) -> str:
    """It is stored, so a secret is masked, and told from others by a digest. Never raises."""
    try:
        text = values.tag(template, masker)
        return f"{MASK}{digest(values.key(template))[:_DIGEST]}" if MASK in text else text
    except Exception:
        return NO_VALUE


def gate_of(downstream: str, value: str) -> str:
    return f"downstream/{digest(value)[:_DIGEST]}:{downstream}"


def as_shown(jobs_by_value: dict[str, int]) -> dict[str, int]:
    """Largest first. Secrets are numbered, since the digest of a short one could be guessed."""
    ranked = enumerate(sorted(jobs_by_value.items(), key=lambda pair: -pair[1]), 1)
    return {f"{MASK} ({rank})" if value.startswith(MASK) else value[:_SHOWN]: jobs for rank, (value, jobs) in ranked}
