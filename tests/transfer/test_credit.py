"""How many messages a consumer is let have."""

from hypothesis import given
from hypothesis import strategies as st

from watchbill.adapters.celery.transports.amqp.credit import PATIENCE, Move, Window, decide

small = st.integers(0, 12)
windows = st.builds(Window, small, small, small, st.integers(0, 1000), st.sampled_from([0, PATIENCE]))


@given(windows, small)
def test_only_what_is_stored_is_acknowledged_and_no_credit_is_given_past_the_room(window, room):
    move, left = decide(window, room), max(0, room - window.unstored)
    assert move.acknowledge <= window.stored
    assert move.consume <= left
    if window.prefetch and move.acknowledge:
        assert window.credit + move.acknowledge <= left


@given(windows, small)
def test_no_acknowledgement_is_kept_back_for_long(window, room):
    window = window._replace(still_for=PATIENCE)
    if (move := decide(window, room)).cancel:
        move = decide(window._replace(prefetch=0), room)
    assert move.acknowledge == window.stored


def test_a_steady_stream_keeps_its_consumer_and_a_backlog_widens_it():
    assert decide(Window(8, 8, 0, 500, 0), 10) == Move(acknowledge=8)
    assert decide(Window(1, 1, 0, 0, 0), 10) == Move(acknowledge=1)
    assert decide(Window(1, 1, 0, 500, 0), 10).cancel
    assert decide(Window(0, 1, 0, 500, 0), 10) == Move(acknowledge=1, consume=10)


def test_an_idle_consumer_does_not_keep_the_credit_of_a_busy_time():
    assert decide(Window(200, 0, 0, 0, PATIENCE), 3).cancel
    assert decide(Window(0, 0, 0, 0, PATIENCE), 3) == Move(consume=1)
