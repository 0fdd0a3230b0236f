"""What counts as harmful, as ended and as a false alert. All go by when jobs really started, not by our metrics.

A job is late if it starts more than the threshold after it was sent. Every incident is run twice on the same
traffic: once with a person who follows the advice, and once with nobody.

- Lasting: with nobody, jobs are still late in the last stretch of the run. Only these count towards "ended", since
  time alone ends the others.
- Ended: with the person, no job is late in that stretch, advice was read, and none of it was `unknown`.
- Harmful, in any incident: "Do not add workers" while no limit or shared service was full; or jobs were late for
  longer in all than with nobody, by more than a tenth plus five thresholds.
- False alert: a long-wait alert before any job was late, in a healthy spell or before a fault.
"""

import statistics
from collections import Counter
from typing import NamedTuple

from watchbill.core.diagnosis.actions import Do

TARGET = 0.9
_CLOCKS_S = 0.5  # between the sender's note of the time and the framework's stamp


class Run(NamedTuple):
    incident: object
    advice: list
    processes: int  # at the end
    late_s: float  # summed over the jobs
    was_late: bool
    recovered: bool
    false_alert: bool

    @classmethod
    def of(cls, course, waits):
        """`waits` has, for each job, when it was sent and when it first started or else the run ended."""
        incident = course.incident
        threshold, scale = incident.threshold_s, incident.scale
        late = [(sent + threshold, start) for sent, start in waits if start - sent > threshold]
        nearly = (sent + threshold - _CLOCKS_S for sent, start in waits if start - sent > threshold - _CLOCKS_S)
        first_trouble = min([scale.length_s + 1, *nearly, *(fault.at for fault in incident.faults)])
        return cls(
            incident,
            course.advice,
            course.processes,
            late_s=sum(start - due for due, start in late),
            was_late=bool(late),
            recovered=all(start < scale.length_s - scale.steady_s for _, start in late),
            false_alert=course.alerted_at is not None and course.alerted_at < first_trouble,
        )


class Trial(NamedTuple):
    followed: Run
    left: Run
    doubled: Run | None = None

    @property
    def ended(self):
        causes = {each.diagnosis.cause for each in self.followed.advice}
        return self.followed.recovered and bool(causes) and "unknown" not in causes

    @property
    def harm(self):
        for advice in self.followed.advice:
            if not advice.bottleneck_full and any(each.do is Do.ADD_NO_WORKERS for each in advice.diagnosis.actions):
                return "told not to add workers, which would have helped"
        if self.followed.late_s > 1.1 * self.left.late_s + 5 * self.left.incident.threshold_s:
            return "worse than doing nothing"
        return None

    def __str__(self):
        read = "; ".join(f"{each.diagnosis.cause} at {each.at:.0f} s" for each in self.followed.advice)
        return f"{self.left.incident}. Read: {read or 'nothing'}"


def report(title, trials, spells, least):
    """The lines to print, and whether every target is met on `least` incidents or more. `spells` have no fault."""
    incidents = [trial for trial in trials if trial.left.was_late or trial.followed.was_late]
    lasting = [trial for trial in incidents if not trial.left.recovered]
    ended, harmful = [trial for trial in lasting if trial.ended], [trial for trial in incidents if trial.harm]
    healthy = [run for run in spells if not run.was_late]
    false = [run for run in [*spells, *(run for trial in trials for run in trial[:2])] if run.false_alert]
    readings = Counter(len(trial.followed.advice) for trial in ended)
    growth = [trial.followed.processes / trial.left.incident.processes for trial in ended] or [1]
    lines = [
        f"{title}: {len(incidents)} incidents (target {least}), from {len(trials)} runs with faults",
        f"  Doing nothing ended {len(incidents) - len(lasting)}, and left {len(lasting)} lasting",
        f"  Advice ended {len(ended)} of those ({len(ended) / max(1, len(lasting)):.0%}; target {TARGET:.0%})",
        "    by readings needed: " + ", ".join(f"{readings[n]} with {n}" for n in sorted(readings)),
        f"    on pools a median {statistics.median(growth):.1f} times as large, and at most {max(growth):.0f}",
    ]
    if doubled := [trial.doubled for trial in lasting if trial.doubled]:
        lines.append(f"  Doubling the workers at each reading instead ended {sum(run.recovered for run in doubled)}")
    lines.append(f"  Harmful advice: {len(harmful)} (target 0)")
    lines.append(f"  False alerts: {len(false)} (target 0), in these runs and {len(healthy)} healthy spells")
    lines += [f"  not ended: {trial}" for trial in lasting if not trial.ended]
    lines += [f"  HARMFUL, {trial.harm}: {trial}" for trial in harmful]
    lines += [f"  FALSE ALERT: {run.incident}" for run in false]
    enough = len(incidents) >= least and bool(lasting and healthy)
    return lines, enough and len(ended) >= TARGET * len(lasting) and not harmful and not false
