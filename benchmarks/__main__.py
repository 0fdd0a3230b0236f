"""`make bench`: stock and Watchbill in turn, repeated, with medians and spread. Exits 1 if a target is missed."""

import argparse
import importlib
import sys

NAMES = [
    "fairness",
    "throughput",
    "memory",
    "latency",
    "rabbitmq",
    "dispatch",
    "idle",
    "queues",
    "holds",
    "check",
    "watching",
    "failed",
    "history",
    "soak",
    "dashboard",
    "simulation",
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
parser.add_argument("--rounds", type=int, default=3)
args = parser.parse_args()
if unknown := set(args.names) - set(NAMES):
    parser.error(f"no such benchmark: {', '.join(unknown)}")

missed = False
for name in args.names or NAMES:
    for measure, figures, met in importlib.import_module(f"benchmarks.{name}").run(args.rounds):
        print(f"{'' if met is None else 'met' if met else 'MISSED':6} {measure}: {figures}", flush=True)
        missed |= met is False
sys.exit(missed)
