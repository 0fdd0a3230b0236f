"""Loading an RQ application for a supervisor's pool."""

from watchbill.adapters.rq.after_commit import defer_rq
from watchbill.adapters.rq.application import load_app
from watchbill.core.config import Config
from watchbill.core.supervisor.worker.runner import Runner


def load_runner(config: Config, connection: str, supervisor: str) -> Runner:
    app = load_app(config, connection)  # first, since it sets the key prefix that RQ reads on import
    from watchbill.adapters.rq.worker.runner import RQRunner

    if config.connections[connection].after_commit:
        defer_rq(None)
    return RQRunner(app, supervisor, config.supervisors[supervisor])
