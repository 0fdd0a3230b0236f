"""What a diagnosis asks a person to do. Its text is made from these, so that what is read is what is scored."""

from enum import StrEnum, auto

from pydantic import BaseModel

from watchbill.core.figures import count


class Do(StrEnum):
    CONTINUE = auto()
    RESUME_WORKERS = auto()
    START_RUN = auto()
    START_RUN_ON_HOST = auto()
    MEND_BOOT = auto()
    START_WORKER = auto()
    START_OWN_WORKER = auto()
    START_RELEASER = auto()
    START_DEAD_WORKERS = auto()
    RESTART_HUNG = auto()
    RAISE_MAX_PROCESSES = auto()
    RAISE_FLEET_MAX_PROCESSES = auto()
    SCALE = auto()
    ADD_HOST = auto()
    ADD_CPU = auto()
    ADD_WORKERS = auto()
    MULTIPLY_WORKERS = auto()
    LET_GROW = auto()
    AWAIT_TRIAL = auto()
    COMPARE_THROUGHPUT = auto()
    MEND_FAILURES = auto()
    SPACE_RETRIES = auto()
    FIND_SLOWDOWN = auto()
    CHECK_HOST = auto()
    MOVE_JOB = auto()
    TAKE_TURNS = auto()
    ADD_NO_WORKERS = auto()
    RAISE_LIMIT = auto()
    NARROW_LOCK = auto()
    CHECK_KEY_HOLDER = auto()
    RELIEVE_BOTTLENECK = auto()
    SUSPECT_BOTTLENECK = auto()
    CHECK_REDIS = auto()
    MAKE_ROOM = auto()
    WATCH_RECOVERY = auto()
    WAIT = auto()
    LOOK_AGAIN = auto()
    RECORD_RUNTIMES = auto()


_WORDS = {
    Do.CONTINUE: "Resume it with `watchbill continue{name}`.",
    Do.RESUME_WORKERS: "RQ's workers are suspended: run `rq resume`.",
    Do.START_RUN: "Start `watchbill run`: the supervisor {name} is not running.",
    Do.START_RUN_ON_HOST: "The supervisor {name} on {host} has gone silent. Start `watchbill run` there.",
    Do.MEND_BOOT: "The workers of {name} cannot boot on {host}; its log says why.",
    Do.START_WORKER: "Start a worker on {name}, or add it to a supervisor's queues. Check the name for a typo.",
    Do.START_OWN_WORKER: "Start a worker for {name} alone, or name it first in the workers' list of queues.",
    Do.START_RELEASER: "Start `watchbill run` or an RQ scheduler, or hand held jobs back with `watchbill release`.",
    Do.START_DEAD_WORKERS: "Start the workers again. Their logs may say what killed them.",
    Do.RESTART_HUNG: "Find what the longest jobs wait for. If they hang, restart their workers and set a `timeout`. "
    "If they are only long, let them end, and add processes for the jobs behind them.",
    Do.RAISE_MAX_PROCESSES: "Raise max_processes of {name} to {value}, or add a host.",
    Do.RAISE_FLEET_MAX_PROCESSES: "Raise fleet_max_processes of {name} to {value}, and max_processes to match.",
    Do.SCALE: "Add workers with `watchbill scale {name} {value} --all`.",
    Do.ADD_HOST: "No more fit in the memory of {host}: add a host for {name}, or memory.",
    Do.ADD_CPU: "Do not add workers on this host: add a host, or CPU.",
    Do.ADD_WORKERS: "Start more workers.",
    Do.MULTIPLY_WORKERS: "Run about {value} times as many workers.",
    Do.LET_GROW: "The supervisor {name} has room for them; balance_max_shift, balance_cooldown and wait_target "
    "set how soon it grows.",
    Do.AWAIT_TRIAL: "The supervisor {name} is trying another size, to learn whether more help. It grows if they do.",
    Do.COMPARE_THROUGHPUT: "Whether the jobs share a bottleneck is not known yet. "
    "A minute on the larger pool settles it: `watchbill explain {name}` will say.",
    Do.MEND_FAILURES: "Mend what {name} fails on (`watchbill failed list`).",
    Do.SPACE_RETRIES: "A longer `backoff` and a [retry_budget] keep retries from crowding out new jobs.",
    Do.FIND_SLOWDOWN: "Look at what changed for {name}: a deploy, its data, or a service that it calls.",
    Do.CHECK_HOST: "Look at {host}, and bound the calls to it with a timeout.",
    Do.MOVE_JOB: "Move {name} to a queue of its own, or set fast_lane = true on the supervisor.",
    Do.TAKE_TURNS: 'So that the others need not wait, set fair_by = "{{{argument}}}" in [jobs."{name}"].',
    Do.ADD_NO_WORKERS: "Do not add workers.",
    Do.RAISE_LIMIT: "Raise its concurrency or rate only if the service can take it.",
    Do.NARROW_LOCK: "Narrow the lock's key, or shorten the job that holds it.",
    Do.CHECK_KEY_HOLDER: "Look at why that job is taking so long.",
    Do.RELIEVE_BOTTLENECK: "Find what the jobs share, such as a database, an API or the host's CPU, "
    "and give it more capacity. Name its limit in [downstreams].",
    Do.SUSPECT_BOTTLENECK: "The jobs slowed as the pool grew, which suggests a bottleneck but does not prove one. "
    "First see whether a database or an API that they share is at its limit, and if so give it more capacity.",
    Do.CHECK_REDIS: "Redis's log and SLOWLOG may say what stopped it.",
    Do.MAKE_ROOM: "First make room in Redis: while it is full no rates are recorded, so a bottleneck would not show.",
    Do.WATCH_RECOVERY: "It answers again, so leave the workers running. "
    "If the wait does not fall, `watchbill explain {name}` will give the processes needed.",
    Do.WAIT: "The processes that it has should clear the backlog.",
    Do.LOOK_AGAIN: "Look again in a minute, when more jobs have ended.",
    Do.RECORD_RUNTIMES: "Runtimes would tell more: add watchbill.install(app), or the Watchbill RQ worker class.",
}


class Action(BaseModel):
    do: Do
    name: str | None = None  # of the supervisor, queue or job class; for `continue`, its options
    host: str | None = None
    argument: str | None = None  # the name of one of the job's
    processes: int | None = None  # that the queue needs, over the whole fleet
    at_least: bool = False  # the figures call for more, but not in one step
    value: int | float | None = None  # for the setting or the command

    @property
    def text(self) -> str:
        least = "at least " if self.at_least else ""
        need = "" if self.processes is None else f"It needs {least}{count(self.processes, 'process')}. "
        words = _WORDS[self.do]
        return need + words.format(name=self.name or "", host=self.host, argument=self.argument, value=self.value)
