"""The balancer: from readings and settings to a process count for each queue."""

from collections.abc import Mapping
from dataclasses import replace

from watchbill.core.config.supervisors import SupervisorSettings
from watchbill.core.scaling.balancer import plateau
from watchbill.core.scaling.balancer.demand import Demand, demand
from watchbill.core.scaling.balancer.pace import Pace, follow
from watchbill.core.scaling.balancer.plan import Memory, Plan, QueueMemory
from watchbill.core.scaling.balancer.readings import Host, Reading
from watchbill.core.scaling.balancer.shares import Allocation

TURN_S = 1.0  # with more waiting queues than processes, each keeps its process this long at least
# How a limit other than max_processes is named; diagnosis reads these to say what to change.
BY_SCALE, BY_MEMORY, BY_FLEET = "set by `watchbill scale`", "that fit in memory", "fleet_max_processes"
EVEN_SPLIT = "An even split of"


def balance(
    settings: SupervisorSettings, readings: Mapping[str, Reading], memory: Memory, now: float, host: Host
) -> Plan:
    """Decide for one supervisor on one host. Pass the plan's memory to the next call."""
    readings = {queue: readings.get(queue) or Reading() for queue in settings.queues}
    ceiling, limit = ceiling_of(settings, host)
    elastic = settings.balance != "simple" and host.fixed is None
    queues = {
        queue: _remember(memory.queues.get(queue) or QueueMemory(), reading, now, settings.min_processes, elastic)
        for queue, reading in readings.items()
    }
    demands = {queue: _demand(settings, reading, queues[queue], host, now) for queue, reading in readings.items()}
    pace = _size(settings, readings, demands, memory.pace, now, ceiling) if elastic else Pace(ceiling, now)
    processes = pace.processes or 0
    if settings.balance is False:
        shares = dict.fromkeys(readings, processes)
    else:
        shares = _allocate(settings, readings, demands, queues, now, processes)
    for queue, share in shares.items():
        if share and not readings[queue].processes:
            queues[queue] = replace(queues[queue], staffed_at=now)
    short = f"At {limit}." if processes == ceiling else "Growth is paced by balance_max_shift and balance_cooldown."
    limits = {queue: _limit(settings, demands[queue], share, short) for queue, share in shares.items()}
    reasons = {queue: f"{demands[queue].reason} {limits[queue]}".rstrip() for queue in shares}
    capped = frozenset(queue for queue, kept in queues.items() if kept.plateau.cap is not None)
    for queue in capped:
        # A pool that a ceiling keeps below its plateau would gain from more.
        if demands[queue].capped and shares[queue] >= min(queues[queue].plateau.proven or 0, demands[queue].processes):
            limits[queue] = reasons[queue]
    if settings.balance == "simple":
        reasons = limits = dict.fromkeys(shares, f"{EVEN_SPLIT} {limit}.")
    return Plan(shares, processes, reasons, Memory(pace, queues), capped, limits)


def ceiling_of(settings: SupervisorSettings, host: Host) -> tuple[int, str]:
    """The lowest of the limits on this host's pool, and its name."""
    limits = [(settings.max_processes, f"max_processes = {settings.max_processes}")]
    # A pool of threads is fixed at its ceiling with nobody having asked.
    if host.fixed is not None and (settings.pool == "prefork" or host.fixed != settings.max_processes):
        limits = [(host.fixed, f"the {host.fixed} {BY_SCALE}")]
    if host.memory_ceiling is not None:
        fit = max(1, host.memory_ceiling)
        limits.append((fit, f"the {fit} {BY_MEMORY}"))
    if fleet := settings.fleet_max_processes:
        # Even parts, so that hosts which grow at the same moment cannot pass the limit together.
        part = max(0, min(fleet // host.count + (host.index < fleet % host.count), fleet - host.peer_processes))
        limits.append((part, f"this host's {part} of {BY_FLEET} = {fleet}"))
    return min(limits, key=lambda limit: limit[0])


def _remember(kept: QueueMemory, reading: Reading, now: float, floor: int, elastic: bool) -> QueueMemory:
    served = reading.running or reading.finished != kept.finished
    return QueueMemory(
        plateau=plateau.advance(kept.plateau, reading, now, floor) if elastic else plateau.Plateau(),
        finished=reading.finished,
        served_at=now if served else kept.served_at,
        staffed_at=kept.staffed_at,
    )


def _demand(settings: SupervisorSettings, reading: Reading, kept: QueueMemory, host: Host, now: float) -> Demand:
    found, cap = demand(settings, reading, host.count), kept.plateau.cap
    if cap is not None and found.processes >= cap and not reading.paused:
        return Demand(cap, found.weight, plateau.describe(kept.plateau, now), capped=True)
    return found


def _size(
    settings: SupervisorSettings,
    readings: Mapping[str, Reading],
    demands: Mapping[str, Demand],
    pace: Pace,
    now: float,
    ceiling: int,
) -> Pace:
    present = [reading.processes for reading in readings.values()]
    if settings.balance is False:
        floor, started = settings.min_processes, max(present)
        wanted = sum(found.processes for found in demands.values())
    else:
        floor, started = settings.min_processes * len(readings), sum(present)
        wanted = sum(max(settings.min_processes, found.processes) for found in demands.values())
    bounds = range(min(floor, ceiling), ceiling + 1)
    size = max(started, bounds[0]) if pace.processes is None else pace.processes
    return follow(settings, pace, now, present=size, wanted=min(wanted, ceiling), bounds=bounds)


def _allocate(
    settings: SupervisorSettings,
    readings: Mapping[str, Reading],
    demands: Mapping[str, Demand],
    queues: Mapping[str, QueueMemory],
    now: float,
    processes: int,
) -> dict[str, int]:
    def place_in_line(queue: str) -> tuple[bool, float]:
        in_turn = readings[queue].processes > 0 and 0 <= now - queues[queue].staffed_at < TURN_S
        return not in_turn, queues[queue].served_at

    allocation = Allocation(list(readings), processes)
    if settings.balance != "simple" or processes < len(readings):
        allocation.up_to(
            dict.fromkeys(sorted((queue for queue in readings if readings[queue].waiting), key=place_in_line), 1)
        )
    if settings.balance == "simple":
        allocation.up_to(dict.fromkeys(readings, processes))
        return allocation.shares
    allocation.up_to(dict.fromkeys(readings, settings.min_processes))
    allocation.up_to(
        {queue: found.processes for queue, found in demands.items()},
        {queue: found.weight for queue, found in demands.items()},
    )
    # Spare processes stay where they were, and none goes to a queue that they would only slow down.
    uncapped = [queue for queue in readings if queues[queue].plateau.cap is None]
    allocation.up_to({queue: readings[queue].processes for queue in uncapped})
    if len(uncapped) == len(readings):
        allocation.up_to(dict.fromkeys(uncapped, processes))
    return allocation.shares


def _limit(settings: SupervisorSettings, found: Demand, share: int, short: str) -> str:
    if share < found.processes:
        return short
    return f"At min_processes = {share}." if found.processes < share == settings.min_processes else ""
