import pytest
from parity.harness import Difference, mismatches

STOCK = {"crash": {"runs": [None], "state": "failed"}}
RERUN = Difference("It runs again", "crash", "runs", [None, None])


@pytest.mark.parametrize(
    ("ours", "declared", "problem"),
    [
        (STOCK, [], None),
        ({"crash": {"runs": [None, None], "state": "failed"}}, [RERUN], None),
        ({"crash": {"runs": [None, None], "state": "failed"}}, [], "crash, runs: differs"),
        ({"crash": {"runs": [None]}}, [], "crash, state: differs"),
        ({**STOCK, "extra": {"hooks": ["x in job"]}}, [], "extra, hooks: differs"),
        (STOCK, [RERUN], "no longer differs"),
        (STOCK, [RERUN._replace(case="misspelt")], "no longer differs"),
        ({"crash": {"runs": [None] * 3, "state": "failed"}}, [RERUN], "declares [None, None]"),
    ],
)
def test_only_a_difference_that_is_as_declared_passes(ours, declared, problem):
    found = mismatches(STOCK, ours, declared)
    assert [problem in line for line in found] == ([True] if problem else [])
