"""`make score`: follow the advice in seeded incidents, simulated and on real processes. Exits 1 on a miss."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.score import real, simulated
from benchmarks.score.verdicts import report

# Rules are tuned on seeds below this one. Those from it on are for reporting, and are not looked into.
REPORTING = 500_000
LEAST_SIMULATED, LEAST_REAL = 200, 40  # incidents: runs in which a job was late

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--first-seed", type=int, default=REPORTING, help="give a lower one to work on the rules")
parser.add_argument("--simulated", type=int, default=320, help="runs with faults")
parser.add_argument("--real", type=int, default=56, help="runs with faults, half on each framework")
parser.add_argument("--verbose", action="store_true", help="print the advice of each incident that missed")


def show(title, trials, spells, least, verbose):
    lines, met = report(title, trials, spells, least)
    for trial in trials if verbose else ():
        if trial.harm or not (trial.ended or trial.left.recovered):
            lines.append(f"\n{trial.left.incident}")
            lines += [f"  {at:.0f} s: {found.evidence} {found.fix}" for at, found, _ in trial.followed.advice]
    print(*lines, "met" if met else "MISSED", sep="\n", flush=True)
    return met


def main(args):
    met, first = True, args.first_seed
    if args.simulated:
        last = first + args.simulated
        with ProcessPoolExecutor(2) as pool:
            trials = list(pool.map(simulated.trial, range(first, last)))
            spells = list(pool.map(simulated.spell, range(last, last + args.simulated // 6)))
        met &= show(f"Simulated, from seed {first}", trials, spells, LEAST_SIMULATED, args.verbose)
    if args.real:
        trials, spells = real.run(range(first, first + args.real))
        met &= show(f"On Celery and RQ, from seed {first}", trials, spells, LEAST_REAL, args.verbose)
    if not (args.simulated and args.real and first >= REPORTING):
        print("This is not the score, which takes both halves on the reporting seeds.")
        return False
    return met


if __name__ == "__main__":
    sys.exit(not main(parser.parse_args()))
