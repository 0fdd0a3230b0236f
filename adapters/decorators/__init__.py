"""Policies where no Watchbill worker applies them: on stock workers, in direct calls and in tests."""
