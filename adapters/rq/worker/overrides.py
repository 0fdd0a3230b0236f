"""What `watchbill run` does with each method that an application can override or patch in RQ's classes.

tests/parity/test_rq_inventory.py fails for a method of the installed RQ that is in none of these tables.
"""

import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from rq.executions import Execution
from rq.results import Result

from watchbill.core.errors import ConfigError


def _names(**by_class: str) -> frozenset[str]:
    return frozenset(f"{kind}.{name}" for kind, names in by_class.items() for name in names.split())


# Each of these four is obeyed by a shortcut stepping aside.
# A claim brings the job's hash with it, and the job is built in its own process.
LOADING = _names(
    Worker="execute_job prepare_execution set_state", Job="__init__ fetch refresh restore", Queue="from_queue_key"
)
# The ledger writes that a job has started, and RQ's heartbeat at its end is left out.
STARTING = _names(
    Worker="""prepare_job_execution handle_execution_ended heartbeat get_heartbeat_ttl procline set_current_job_id
        set_current_job_working_time""",
    Job="heartbeat prepare_for_execution",
)
# A script queues scheduled jobs.
QUEUEING = _names(
    Job="__init__ fetch_many restore to_dict save set_status get_status cleanup should_enqueue_at_front",
    Queue="""_enqueue_job _enqueue_async_job _prepare_for_queue _persist_job push_job_id _enqueue_rate_limited_job
        scheduled_job_registry""",
)
# RQ records a job's end through a client of ours, and most successes in the call that ends the claim.
RECORDING = QUEUEING | _names(
    Worker="""handle_job_success handle_job_failure handle_job_retry cleanup_execution increment_failed_job_count
        increment_successful_job_count increment_total_working_time set_current_job_id _enqueue_dependents_safely
        _release_slot_safely""",
    Job="""_handle_success _handle_failure _handle_retry_result retry delete _remove_from_registries _fetch_status
        dependencies_are_met get_result_ttl get_retry_interval should_retry send_webhooks execution_registry
        get_executions started_job_registry failed_job_registry finished_job_registry""",
    Queue="""move_dependents_to_ready enqueue_ready_jobs_by_queue enqueue_dependents schedule_job ready_job_registry
        deferred_job_registry _check_rate_limit_namespace""",
)
# Called as on RQ's own worker, or asked for a key's name.
CALLED = _names(
    Worker="""__init__ _set_connection validate_queues push_exc_handler connection_timeout dequeue_timeout queue_names
        get_redis_server_version key bootstrap register_birth register_death teardown serialize main_work_horse
        setup_work_horse_signals perform_job _finalize_success _finalize_failure handle_exception execution is_horse
        handle_work_horse_killed run_maintenance_tasks clean_registries clean_group_registries
        request_stop_sigrtmin request_force_stop_sigrtmin""",
    Job="""perform _execute func func_name instance args kwargs data _deserialize_data id get_id set_id key key_for
        dependents_key dependents_key_for dependencies_key has_rate_limit _serialize_meta success_callback
        failure_callback stopped_callback success_callback_timeout failure_callback_timeout stopped_callback_timeout
        execute_success_callback execute_failure_callback execute_stopped_callback supports_redis_streams
        get_redis_server_version""",
    Queue="""__init__ key get_redis_server_version started_job_registry finished_job_registry failed_job_registry
        acquire_maintenance_lock release_maintenance_lock registry_cleaning_key intermediate_queue
        intermediate_queue_key fetch_job""",
)
# RQ's worker does not call these, or only for a connection's name, a log line or a copy that we do not need.
IRRELEVANT = _names(
    Worker="""__eq__ __hash__ all all_keys count find_by_key refresh queue_keys state get_state _get_state _set_state
        get_current_job get_current_job_id get_current_executions current_execution_count death_date horse_pid
        shutdown_requested_date pop_exc_handler _set_ip_address _ip_address_from_client_list _dump_worker_config
        supports_redis_streams""",
    Job="""__eq__ __hash__ __repr__ __str__ create exists cancel requeue get_position get_meta save_meta get_ttl
        get_call_string is_finished is_queued is_failed is_started is_deferred is_canceled is_scheduled is_stopped
        is_ready_to_enqueue _dependency_id dependency dependency_ids dependent_ids fetch_dependencies
        process_dependencies register_dependency delete_dependents exc_info result results return_value
        latest_result""",
    Queue="""__bool__ __eq__ __ge__ __gt__ __hash__ __iter__ __le__ __len__ __lt__ __repr__ __str__ all count empty
        delete is_empty is_async compact remove pop_job_id get_job_position get_job_ids get_jobs job_ids jobs
        canceled_job_registry scheduler_pid create_job setup_dependencies parse_args prepare_data enqueue enqueue_call
        enqueue_many enqueue_at enqueue_in enqueue_job _enqueue_sync_job run_job run_sync""",
)
# What the supervisor does in RQ's place, and what to do instead.
REFUSED = {
    "runs the loop. Put what a worker does as it starts and ends in bootstrap and teardown": _names(
        Worker="work check_for_suspension should_run_maintenance_tasks"
    ),
    "takes the jobs. Choose their order with queues and balance": _names(
        Worker="dequeue_job_and_maintain_ttl reorder_queues", Queue="dequeue_any lpop lmove _fetch_dequeued_job"
    ),
    "forks and watches a job's process. Put what surrounds a job in execute_job or perform_job": _names(
        Worker="""fork_work_horse monitor_work_horse wait_for_horse kill_horse maintain_heartbeats _handle_stopped_job
            executions_key"""
    ),
    "stops the workers. Use shutdown_grace, and teardown": _names(
        Worker="""request_stop request_force_stop _shutdown _install_signal_handlers handle_warm_shutdown_request
            set_shutdown_requested_date"""
    ),
    "answers RQ's commands": _names(
        Worker="""subscribe unsubscribe handle_payload pubsub_channel_name _pubsub_exception_handler
            request_stop_execution"""
    ),
    "queues scheduled jobs": _names(Worker="_start_scheduler stop_scheduler"),
}
OBEYED = LOADING | STARTING | RECORDING | CALLED


def is_ours_or_rqs(module: str) -> bool:
    return module.partition(".")[0] == "rq" or module.startswith("watchbill.adapters.")


def methods(cls: type) -> set[str]:
    """The methods and properties that RQ defines for this class."""
    own = (base for base in cls.__mro__ if base.__module__.partition(".")[0] == "rq")
    return {
        name
        for base in own
        for name, value in vars(base).items()
        if hasattr(value, "__get__") and not inspect.isgetsetdescriptor(value)
    }


def _changed(cls: type) -> Iterator[str]:
    for name in methods(cls):
        if any(name in vars(base) and not _is_stock(vars(base)[name]) for base in cls.__mro__[:-1]):
            yield name


def _is_stock(value: Any) -> bool:
    """By where its code is, since a patch copies the name and module of what it wraps."""
    if wrapper := getattr(value, "_self_wrapper", None):  # wrapt's, as our own patches are
        return _is_stock(getattr(wrapper, "func", wrapper)) and _is_stock(value.__wrapped__)
    if type(value) in (classmethod, staticmethod):
        value = value.__func__
    elif type(value) is property:
        value = value.fget
    if type(value) is not FunctionType:
        return False
    return is_ours_or_rqs(value.__globals__["__name__"]) or value.__globals__ is vars(sys.modules["functools"])


class Overrides:
    """The methods that an application has overridden or patched, as "Job.restore"."""

    def __init__(self, worker_class: type, queues: Iterable[Any]) -> None:
        samples = {(type(queue), queue.job_class): queue for queue in queues}.values()
        classes = [("Worker", worker_class)]
        classes += [pair for queue in samples for pair in [("Queue", type(queue)), ("Job", queue.job_class)]]
        self._found = {f"{kind}.{name}": cls for kind, cls in classes for name in _changed(cls)}
        kinds = ("started", "finished", "failed", "scheduled", "deferred")
        helpers = {Result, Execution, *(type(getattr(q, f"{kind}_job_registry")) for q in samples for kind in kinds)}
        plain_helpers = not any(name for cls in helpers for name in _changed(cls))
        self.plain_loading, self.plain_starting = self.none_of(LOADING), self.none_of(STARTING)
        self.plain_queueing = plain_helpers and self.none_of(QUEUEING)
        self.plain_recording = plain_helpers and self.none_of(RECORDING)

    def __contains__(self, method: str) -> bool:
        return method in self._found

    def none_of(self, methods: Iterable[str]) -> bool:
        return self._found.keys().isdisjoint(methods)

    def refuse_what_is_not_called(self, where: str) -> None:
        problems = []
        for method in sorted(self._found.keys() - OBEYED - IRRELEVANT):
            cls, name = self._found[method], method.partition(".")[2]
            why = next((why for why, names in REFUSED.items() if method in names), "does not know that method")
            problems.append(f"{cls.__module__}.{cls.__qualname__}.{name} would never be called: the supervisor {why}.")
        if problems:
            raise ConfigError(
                f"{where}: {' '.join(problems)} Or keep your own `rq worker`, with its class built on "
                "watchbill.adapters.rq.Worker."
            )
