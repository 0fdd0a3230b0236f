from watchbill.core.masking import Masker

__all__ = ["Masker"]
