"""What one attempt at a job does. The simulation and the real jobs both go by it."""

TRIES, RETRY_S = 4, 1


def hangs(trouble, name, luck):
    return luck < trouble["hang"].get(name, 0)


def fails(trouble, name, luck):
    return 1 - luck < trouble["failing"].get(name, 0)


def duration(trouble, name, runtime_s, at_once):
    """`at_once` counts the jobs that use the shared service, this one included."""
    crowding = max(1, at_once / trouble["shared"]) ** trouble["contention"] if trouble["shared"] else 1
    return runtime_s * trouble["slow"].get(name, 1) * crowding
