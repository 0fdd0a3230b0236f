"""A release of Celery that adds a setting or a hook fails here until someone has read what it does."""

from collections import Counter

import pytest
from celery import Task, signals
from celery.app.defaults import DEFAULTS
from celery.bin.worker import worker
from celery.utils.dispatch import Signal
from celery.worker import WorkController
from celery.worker.consumer import Consumer
from celery.worker.control import Panel
from kombu.transport.redis import Channel
from parity import celery_inventory as classed

STEPS = [*WorkController.Blueprint.default_steps, *Consumer.Blueprint.default_steps]
INSTALLED = {
    "SETTINGS": DEFAULTS,
    "TRANSPORT_OPTIONS": Channel.from_transport_options,
    "TASK_ATTRIBUTES": [name for name in [*vars(Task), *dict(Task.from_config)] if not name.startswith("_")],
    "SIGNALS": [name for name, value in vars(signals).items() if isinstance(value, Signal)],
    "BOOTSTEPS": [step.rpartition(":")[2] for step in STEPS],
    "COMMANDS": [name for name in Panel.meta if Panel.data[name].__module__.startswith("celery.")],
    "OPTIONS": [option.name for option in worker.params],
}


@pytest.mark.parametrize("kind", INSTALLED)
def test_each_is_obeyed_irrelevant_or_refused(kind):
    classes = getattr(classed, kind)
    counts = Counter(name for names in classes.values() for name in names)
    assert set(classes) <= {"obeyed", "irrelevant", "refused"}
    assert sorted(set(INSTALLED[kind]) - set(counts)) == [], "not classed"
    assert sorted(set(counts) - set(INSTALLED[kind])) == [], "not in this Celery"
    assert [name for name, count in counts.items() if count > 1] == [], "classed twice"
