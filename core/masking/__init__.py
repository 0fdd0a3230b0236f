"""Keeping secrets out of all that shows a job. It is a guess; `hide_arguments` is the guarantee."""

from watchbill.core.masking.calls import Masker
from watchbill.core.masking.text import MASK, MAX_TEXT

__all__ = ["MASK", "MAX_TEXT", "Masker"]
