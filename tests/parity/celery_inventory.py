"""Everything that Celery lets an application set or hook, and what becomes of it under `watchbill run`.

Obeyed: it has its effect, through Celery's own code or ours. Irrelevant: it tunes something that a supervisor does
not have, or belongs to another program. Refused: `run`, or the command, says so by name.
"""

from watchbill.adapters.celery.worker import settings
from watchbill.adapters.celery.worker.remote_control import REFUSED_COMMANDS


def names(**groups):
    """names(task="a b") is task_a and task_b; the group `_` has no prefix."""
    return {word if group == "_" else f"{group}_{word}" for group, words in groups.items() for word in words.split()}


SETTINGS = {
    "obeyed": names(
        _="accept_content enable_utc imports include timezone",
        # By kombu, for all that Celery sends and for remote control. The address is ours too.
        broker="""url read_url write_url transport transport_options host port user password vhost use_ssl
            connection_timeout channel_error_retry pool_limit pool_acquire_timeout""",
        control="queue_ttl queue_expires queue_exclusive queue_durable exchange",
        event="queue_expires queue_ttl queue_prefix queue_exclusive queue_durable serializer exchange",
        security="certificate cert_store key key_password digest",
        # By the result backends.
        result="""accept_content backend cache_max compression exchange exchange_type expires chord_expires
            failure_expires persistent extended serializer backend_transport_options chord_retry_interval
            chord_join_timeout backend_max_sleep_between_retries_ms backend_max_retries
            backend_base_sleep_between_retries_ms""",
        arangodb="backend_settings",
        azureblockblob="""container_name retry_initial_backoff_sec retry_increment_base retry_max_attempts base_path
            connection_timeout read_timeout""",
        cache="backend backend_options",
        cassandra="""entry_ttl keyspace port read_consistency servers bundle_path table write_consistency auth_provider
            auth_kwargs options""",
        cosmosdbsql="database_name collection_name consistency_level max_retry_attempts max_retry_wait_time",
        couchbase="backend_settings",
        database="""url engine_options engine_callback short_lived_sessions table_schemas table_names
            create_tables_at_setup""",
        elasticsearch="retry_on_timeout max_retries timeout save_meta_as_text",
        gcs="bucket project base_path ttl",
        mongodb="backend_settings",
        redis="""backend_use_ssl db host max_connections username password port socket_timeout socket_connect_timeout
            retry_on_timeout socket_keepalive""",
        s3="access_key_id secret_access_key bucket base_path endpoint_url region",
        # By the producer, the Request and the tracer.
        task="""acks_late acks_on_failure_or_timeout acks_on_failure acks_on_timeout always_eager annotations
            compression create_missing_queues create_missing_queue_type create_missing_queue_exchange_type
            inherit_parent_priority default_delivery_mode default_queue default_queue_type default_exchange
            default_exchange_type default_routing_key default_rate_limit default_priority eager_propagates ignore_result
            store_eager_result protocol publish_retry publish_retry_policy queues queue_max_priority
            reject_on_worker_lost retry_on_worker_lost remote_tracebacks repr_maxlevels routes send_sent_event
            serializer soft_time_limit time_limit store_errors_even_if_ignored track_started
            allow_error_cb_on_chord_header""",
        worker="""agent concurrency direct disable_rate_limits deduplicate_successful_tasks enable_remote_control
            hijack_root_logger log_color log_datefmt log_format max_memory_per_child max_tasks_per_child
            redirect_stdouts redirect_stdouts_level send_task_events state_db task_log_datefmt task_log_format timer
            timer_precision disable_prefetch""",
    ),
    "irrelevant": {
        *settings.UNUSED_SETTINGS,  # the log names those that the application sets
        *names(
            beat="""enable_remote_control remote_control_max_tick_age max_loop_interval schedule scheduler
                schedule_filename sync_every cron_starting_deadline""",
            # For AMQP, or to choose among the servers of a failover list.
            broker="heartbeat heartbeat_checkrate login_method native_delayed_delivery_queue_type failover_strategy",
            worker="detect_quorum_queues",
        ),
    },
    # For the values that cannot be obeyed.
    "refused": names(worker="pool pool_start_method consumer"),
}

TRANSPORT_OPTIONS = {
    "obeyed": names(
        _="sep priority_steps global_keyprefix fanout_prefix fanout_patterns queue_order_strategy body_encoding",
        unacked="key index_key mutex_key mutex_expire restore_limit",
    )
    # For kombu's own connections, and for restoring what stock workers have left.
    | names(_="deadletter_queue max_connections health_check_interval retry_on_timeout client_name visibility_timeout")
    | names(socket="timeout connect_timeout keepalive keepalive_options"),
    "irrelevant": names(_="ack_emulation", unacked="restore_interval restore_throttle"),
}

TASK_ATTRIBUTES = {
    "obeyed": names(
        _="""Request Strategy start_strategy run name app backend request request_stack push_request pop_request
            acks_late acks_on_failure acks_on_failure_or_timeout acks_on_timeout reject_on_worker_lost
            retry_on_worker_lost retry max_retries default_retry_delay rate_limit time_limit soft_time_limit throws
            ignore_result store_errors_even_if_ignored store_eager_result track_started resultrepr_maxsize trail
            send_event send_events update_state replace add_to_chord add_trail signature_from_request
            subtask_from_request before_start after_return on_success on_failure on_retry on_replace
            MaxRetriesExceededError OperationalError AsyncResult"""
    )
    # For defining and sending a task, which is all Celery's.
    | names(
        _="""abstract add_around annotate bind from_config on_bound apply apply_async delay chunks map starmap s si
            signature subtask expires priority serializer shadow_name typing"""
    ),
}

SIGNALS = {
    "obeyed": names(
        _="""before_task_publish after_task_publish import_modules user_preload_options setup_logging
            after_setup_logger after_setup_task_logger heartbeat_sent celeryd_init celeryd_after_setup""",
        task="sent received prerun postrun success retry failure internal_error revoked rejected unknown",
        worker="init before_create_process process_init process_shutdown ready shutting_down shutdown",
    ),
    "irrelevant": names(beat="init embedded_init", eventlet_pool="started preshutdown postshutdown apply"),
}

BOOTSTEPS = {
    # Mingle is ours, before the first claim. Gossip runs where the application has consumer steps of its own.
    "obeyed": names(_="Hub Timer StateDB Consumer Connection Mingle Events Gossip Heart Control Evloop Agent"),
    # The supervisor stands in for the first two, and the third is for AMQP.
    "irrelevant": names(_="Pool Tasks DelayedDelivery"),
    "refused": names(_="Beat WorkerComponent"),  # with --beat and --autoscale
}

COMMANDS = {
    "obeyed": names(
        _="""active active_queues clock conf disable_events enable_events election heartbeat hello memdump memsample
            objgraph ping query_task rate_limit registered report reserved revoke revoke_by_stamped_headers revoked
            scheduled shutdown stats terminate time_limit"""
    ),
    "refused": {name for group in REFUSED_COMMANDS.values() for name in group},
}

OPTIONS = {
    "obeyed": names(
        _="""hostname statedb loglevel logfile task_events time_limit soft_time_limit max_tasks_per_child
            max_memory_per_child include heartbeat_interval disable_prefetch""",
        without="gossip mingle heartbeat",
    ),
    "irrelevant": set(settings.UNUSED_OPTIONS),
    "refused": {*settings.REFUSED_OPTIONS, "pool_start_method"},
}
