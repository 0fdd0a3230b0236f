"""Fails if a test passes on stock and not on Watchbill, unless differences.py says why."""

import argparse
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from outside.differences import DELIBERATE
from outside.running import LOGS, run
from outside.suites import SUITES

SIDES = ("stock", "watchbill")
# Both suites have tests that race a clock, and Celery's marks most of its own as flaky.
RERUNS = 2


def compare(suite):
    """Prints the comparison. Returns whether it is acceptable."""
    suite.fetch()
    with ThreadPoolExecutor(len(SIDES) if suite.shards > 1 else 1) as threads:
        stock, ours = threads.map(lambda side: run(suite, side, suite.paths(), "all", suite.shards), SIDES)

    def differing():
        return sorted(test for test in stock if stock[test] == "passed" != ours.get(test))

    def unexplained():
        return [test for test in differing() if test not in DELIBERATE]

    suspects = unexplained()
    for number in range(RERUNS):
        if tests := unexplained():
            ours |= run(suite, "watchbill", tests, f"rerun{number}")

    print(f"\n{suite.folder.name}")
    for side, outcomes in zip(SIDES, (stock, ours), strict=True):
        print(f"  {side}: " + ", ".join(f"{n} {outcome}" for outcome, n in Counter(outcomes.values()).most_common()))
    for test in suspects:
        if ours.get(test) == "passed":
            print(f"  passed when run again: {test}")
    for test in differing():
        print(f"  deliberate: {test}\n    {DELIBERATE[test]}" if test in DELIBERATE else f"  DIFFERENT: {test}")
    # Otherwise a stock run that broke early would leave nothing to differ from.
    complete = "passed" in stock.values() and stock.keys() >= ours.keys()
    if not complete:
        print("  The stock run did not finish.")
    return complete and not unexplained()


def main():
    parser = argparse.ArgumentParser(prog="outside", description=__doc__)
    parser.add_argument("--only", choices=SUITES, help="run one suite")
    only = parser.parse_args().only
    if not (shutil.which("unshare") and shutil.which("ip")):
        parser.error("needs Linux with `unshare` and `ip`, since the suites flush the Redis at the default address")
    print(f"This takes several minutes. The logs are in {LOGS}.", flush=True)
    acceptable = [compare(suite) for name, suite in SUITES.items() if only in (None, name)]
    sys.exit(0 if all(acceptable) else 1)


main()
