"""Whose a job is: the value that `fair_by` or a downstream's `per` takes from its arguments."""

from functools import lru_cache

from watchbill.core.masking import MASK, Masker
from watchbill.core.masking.arguments import digest
from watchbill.core.policies.keys import MAX_KEY, Values

NO_VALUE = ""  # shared by all jobs that lack the argument
_DIGEST, _SHOWN = 16, 80


def value_of(template: str, values: Values, masker: Masker) -> str:
    """It is stored, so a secret is masked, and told from others by a digest. Never raises."""
    try:
        # A backlog is sorted at the pace of this function, and most values are a number or a word.
        name = template[1:-1]
        plain = values.as_passed(name) if template == f"{{{name}}}" and not masker.is_secret(name) else None
        if type(plain) in (int, str) and len(text := str(plain)) <= MAX_KEY and _is_harmless(text, masker):
            return text
        text = values.tag(template, masker)
        return f"{MASK}{digest(values.key(template))[:_DIGEST]}" if MASK in text else text
    except Exception:
        return NO_VALUE


@lru_cache(maxsize=256)
def _is_harmless(text: str, masker: Masker) -> bool:
    return text.isprintable() and masker.text(text) == text


def gate_of(downstream: str, value: str) -> str:
    return f"downstream/{digest(value)[:_DIGEST]}:{downstream}"


def as_shown(jobs_by_value: dict[str, int]) -> dict[str, int]:
    """Largest first. Secrets are numbered, since the digest of a short one could be guessed."""
    ranked = enumerate(sorted(jobs_by_value.items(), key=lambda pair: -pair[1]), 1)
    return {f"{MASK} ({rank})" if value.startswith(MASK) else value[:_SHOWN]: jobs for rank, (value, jobs) in ranked}
