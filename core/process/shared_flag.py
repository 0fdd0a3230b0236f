"""A flag that a process shares with all that it forks afterwards."""

import mmap


class SharedFlag:
    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1)

    @property
    def is_set(self) -> bool:
        return bool(self._memory[0])

    def set(self) -> None:
        self._memory[0] = 1
