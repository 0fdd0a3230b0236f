"""Start-up and shutdown hooks for the parity suite, and a task that reports what they have left."""

import time

from celery import bootsteps, signals
from celery_site import app
from click import Option
from observed import hook, ran, saw

left = set()
LIFE = "celeryd_init worker_init after_setup_logger celeryd_after_setup worker_process_init worker_ready"
LIFE += " worker_before_create_process worker_shutting_down worker_process_shutdown"


def _signalled(signal, **_):
    left.add(signal.name)
    hook("signals", signal.name)


for name in LIFE.split():
    getattr(signals, name).connect(_signalled)


@signals.celeryd_after_setup.connect
def add_a_queue(instance, **_):
    instance.app.amqp.queues.select_add("added")


@signals.worker_ready.connect
def add_another(sender, **_):
    saw("worker_ready", "queues", sorted(queue.name for queue in sender.task_consumer.queues))
    if sender.app.conf.worker_pool == "prefork":
        sender.add_task_queue("late")


@signals.worker_shutdown.connect
def slowly(**_):
    time.sleep(2)
    hook("signals", "worker_shutdown")
    saw("worker_shutdown", "after", sorted(left & {"celeryd_after_setup", "worker_ready", "step"}))


class Step(bootsteps.StartStopStep):
    def __init__(self, worker, region=None, **_):
        saw("step", "region", region)

    def start(self, worker):
        left.add("step")
        hook("step", "step.start")
        worker.timer.call_after(0.1, saw, ("step", "timer", "fired"))

    def stop(self, worker):
        hook("step", "step.stop")


app.steps["worker"].add(Step)
app.user_options["worker"].add(Option(["--region"], default="north"))


@app.task(name="report")
def report(case, *names):
    ran(case, sorted(left & set(names)))


@app.task(name="in_turn")
def in_turn(name):
    ran("order", f"{name} began")
    time.sleep(0.1)
    ran("order", f"{name} ended")
    print(f"{name} has spoken")
