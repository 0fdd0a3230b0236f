from hypothesis import given
from hypothesis import strategies as st

from watchbill.core.waits.marks import MAX_MARKS, Track


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=60))
def test_every_element_keeps_the_sample_that_first_saw_it(steps):
    track, seen_at = Track(), []
    for now, (taken, pushed) in enumerate(steps, 1):
        seen_at += [now] * pushed
        start = min(track.start + taken, len(seen_at))
        track = track.moved(start, len(seen_at), now - 1, now)
        assert [track.mark(position).seen for position in range(start, len(seen_at))] == seen_at[start:]


def test_a_long_backlog_has_few_marks_and_ages_that_are_never_too_great():
    track, samples = Track(), 3600
    for now in range(1, samples + 1):
        track = track.moved(0, now, now - 1, now)
    assert len(track.marks) == MAX_MARKS
    for position in range(samples):
        age, bound = samples - position - 1, samples - track.mark(position).seen
        assert 0.95 * age - 1 <= bound <= age
