"""Giving the fleet an order, and waiting until it has been carried out."""

import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from watchbill.core.fleet.controls import Answer, Controls, Order, Pause
from watchbill.core.fleet.roster import Fleet, SupervisorState, this_host
from watchbill.core.process.forking import is_alive
from watchbill.core.project import Project

NO_ANSWER = "It did not answer."


class Scaled(NamedTuple):
    asked: int | None  # None follows the config
    processes: int | None
    limit: str

    @property
    def reason(self) -> str | None:
        """Why there are fewer than were asked for."""
        if self.processes == self.asked:
            return None
        return f"asked for {self.asked}, but limited to {self.limit}"

    @property
    def words(self) -> str:
        return f"to {'auto' if self.asked is None else self.processes}" + (f" ({self.reason})" if self.reason else "")


def live(project: Project) -> list[SupervisorState]:
    now = project.store.now()
    return [state for state in Fleet(project.store).supervisors() if abs(now - state.seen_at) <= state.lease]


def masters(project: Project, everywhere: bool, supervisor: str | None = None) -> dict[str, str]:
    """The runs that an order would reach, by id, with their hosts."""
    return {
        state.master: state.host
        for state in live(project)
        if (everywhere or state.host == this_host()) and supervisor in (None, state.name)
    }


def give(project: Project, order: Order, to: dict[str, str], timeout: float) -> list[Answer]:
    """One answer for each run. One that is not heard from in time, or stops being heard from, has an error."""
    controls, waiting, answers = Controls(project.store), set(to), []
    id, give_up = controls.send(waiting, order), time.monotonic() + timeout
    while waiting and time.monotonic() < give_up:
        still_there = waiting & set(masters(project, True))
        if answer := controls.next_answer(id, 1):
            waiting.discard(answer.master)
            answers.append(answer)
        elif not still_there:
            break
    return [*answers, *(Answer(master=master, error=NO_ANSWER) for master in waiting)]


def wait_until_gone(project: Project, runs: dict[str, str]) -> None:
    _until(lambda: not runs.keys() & masters(project, True).keys(), float("inf"))


def wait_until_exited(pids: list[int]) -> None:
    _until(lambda: not any(map(is_alive, pids)), float("inf"))


def wait_for_pauses(project: Project) -> bool:
    """Whether every supervisor came to agree with the stored pauses, so that no job starts after a pause returns."""

    def agreed() -> bool:
        pauses: list[Pause] = Controls(project.store).pauses()
        return all(
            share.paused == any(pause.covers(state.name, state.connection, queue) for pause in pauses)
            for state in live(project)
            for queue, share in state.queues.items()
        )

    return _until(agreed, 5)


def wait_for_scale(project: Project, order: Order, hosts: Collection[str]) -> dict[str, Scaled]:
    """What came of a scale order on each of the hosts that took it. One that does not say in time is left out."""
    states: list[SupervisorState] = []

    def agreed() -> bool:
        ours = (state for state in live(project) if state.name == order.supervisor and state.state != "draining")
        states[:] = [state for state in ours if state.host in hosts and state.fixed == order.processes]
        return {state.host for state in states} >= {*hosts}

    _until(agreed, 5)
    return {state.host: Scaled(state.fixed, state.allowed, state.limit) for state in states}


def scale_entry(order: Order, errors: Iterable[tuple[str, str | None]], scaled: dict[str, Scaled]) -> str:
    """For the activity log."""
    outcomes = []
    for host, error in errors:
        if error or host not in scaled:
            outcomes.append(f"{f'not scaled ({error})' if error else 'not confirmed'} on {host}")
        else:
            outcomes.append(f"{scaled[host].words} on {host}")
    asked = "" if scaled else f" to {'auto' if order.processes is None else order.processes}:"
    return f"supervisor {order.supervisor}{asked} {'; '.join(outcomes)}"


def _until(condition: Callable[[], bool], timeout: float) -> bool:
    give_up = time.monotonic() + timeout
    while not (met := condition()) and time.monotonic() < give_up:
        time.sleep(0.1)
    return met
