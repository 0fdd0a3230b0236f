"""Classes that rename RQ's keys, and say when each of their methods is called and with what kind of client."""

import os

import rq
from observed import hook, saw
from rq.exceptions import NoSuchJobError
from rq.registry import FailedJobRegistry, StartedJobRegistry

StartedJobRegistry.key_template = "shop:{0}:running"
FailedJobRegistry.key_template = "shop:failed:{0}"


def called(case, name, *clients):
    if case != "last" and not os.environ.get("PRODUCING"):
        patched = [key for each in clients for key in vars(each) if callable(getattr(type(each), key, None))]
        hook(case, " ".join([name, *(type(each).__name__ for each in clients), *patched]))


class Job(rq.job.Job):
    redis_job_namespace_prefix = "shop:job:"

    @classmethod
    def fetch(cls, id, connection=None, serializer=None):
        called(id, "fetch", connection)
        if id == "disowned" and not os.environ.get("PRODUCING"):
            connection.hset(cls.key_for(id), "status", "canceled")
            raise NoSuchJobError(id)
        return super().fetch(id, connection, serializer)

    def prepare_for_execution(self, worker_name, pipeline):
        called(self.id, "prepare_for_execution", self.connection, pipeline)
        super().prepare_for_execution(worker_name, pipeline)

    def perform(self):
        called(self.id, "perform", self.connection)
        return super().perform()

    def _handle_success(self, result_ttl, pipeline, *args, **kwargs):
        called(self.id, "_handle_success", self.connection, pipeline)
        super()._handle_success(result_ttl, pipeline, *args, **kwargs)


class Queue(rq.Queue):
    job_class = Job
    redis_queue_namespace_prefix = "shop:queue:"
    redis_queues_keys = "shop:queues"

    def push_job_id(self, job_id, pipeline=None, at_front=False):
        called(job_id, "push_job_id", pipeline)
        super().push_job_id(job_id, pipeline, at_front)


class Hooks:
    redis_worker_namespace_prefix = "shop:worker:"
    executed = 0

    def register_birth(self):
        called("worker", "register_birth")
        super().register_birth()

    def execute_job(self, job, queue):
        called(job.id, "execute_job")
        if job.id == "skipped":
            return job.set_status("canceled")
        self.executed += 1
        job.meta["seen by execute_job"] = True
        return super().execute_job(job, queue)

    def main_work_horse(self, job, queue):
        called(job.id, "main_work_horse")
        super().main_work_horse(job, queue)

    def perform_job(self, job, queue, *args, **kwargs):
        called(job.id, "perform_job", self.connection)
        if job.id == "second":
            saw(job.id, "from execute_job", [self.executed, job.meta])
        return super().perform_job(job, queue, *args, **kwargs)

    def prepare_job_execution(self, job, *args, **kwargs):
        called(job.id, "prepare_job_execution")
        super().prepare_job_execution(job, *args, **kwargs)

    def handle_execution_ended(self, job, *args, **kwargs):
        called(job.id, "handle_execution_ended")
        super().handle_execution_ended(job, *args, **kwargs)

    def handle_job_success(self, job, *args, **kwargs):
        with self.connection.pipeline() as pipeline:
            called(job.id, "handle_job_success", self.connection, pipeline)
            if job.id == "first":
                saw(job.id, "own pipeline", pipeline.incr(f"count:{job.id}").execute())
        super().handle_job_success(job, *args, **kwargs)

    def handle_job_failure(self, job, *args, **kwargs):
        called(job.id, "handle_job_failure", self.connection)
        super().handle_job_failure(job, *args, **kwargs)

    def cleanup_execution(self, job, pipeline, *args, **kwargs):
        called(job.id, "cleanup_execution", pipeline)
        super().cleanup_execution(job, pipeline, *args, **kwargs)

    def handle_work_horse_killed(self, job, retpid, ret_val, rusage):
        called(job.id, f"handle_work_horse_killed {ret_val}")
        super().handle_work_horse_killed(job, retpid, ret_val, rusage)


class Worker(Hooks, rq.Worker):
    pass


class SimpleWorker(Hooks, rq.SimpleWorker):
    pass
