"""A ledger on a real Redis, driven by hand in the test's own process."""

import json

from watchbill.core.job import CrashRule
from watchbill.core.ledger import Failure, Filter, Holds, Lease, Offer, Terms
from watchbill.core.ledger.lease import NextClaimPlan, StartAhead
from watchbill.core.ledger.unsorted import Unsorted

NEVER, ANY_CRASH, HOST_LOST_ONLY = CrashRule(0), CrashRule(3), CrashRule(3, host_lost_only=True)
TINY_CLASSES = ("jobs.sleep", "jobs.quick")
START_AHEAD = json.dumps([TINY_CLASSES, *StartAhead(*NEVER, 1, "w", 60)])


class Bench:
    def __init__(self, site):
        site.configure()
        self.site, self.redis = site, site.redis
        project = site.project()
        self.ledger, self.failed = project.ledger("main"), project.failed("main")
        self.holds, self.lease = Holds(self.ledger), Lease(self.ledger, 60)
        self.key = self.ledger.transport.lists("q")[0]

    def send(self, count=1, size=1, queue="q"):
        return self.send_calls([("x" * size,)] * count, queue)

    def send_calls(self, calls, queue="q"):
        return self.site.send_many("quick", calls, queue=queue)

    def claim(self, lease=None, jobs=1):
        return (lease or self.lease).claim([Offer("q", jobs)], jobs)[0]

    def start(self, claim, crashes=ANY_CRASH, lease=None):
        return (lease or self.lease).start(claim, crashes=crashes, guarded=False, pid=1, worker="w", tags=())

    def running(self, crashes=ANY_CRASH):
        [claim] = self.claim()
        assert self.start(claim, crashes) == "ok"
        return claim

    def start_ahead(self, ended, token="next"):
        """End a claim, and take the next as a worker does that has found TINY_CLASSES to be tiny."""
        plan = NextClaimPlan(token, json.dumps([["q", [ended.list]]]), START_AHEAD)
        return self.lease.finish_and_claim(ended.token, plan)[1]

    def hold(self, claim, reason, lease=None, **terms):
        return (lease or self.lease).hold(claim.token, Terms(claim.info.id, claim.info.name, reason, **terms))

    def fail(self, claim, lease=None):
        owner = (lease or self.lease).id, claim.token
        return self.failed.add("q", claim.list, claim.item, claim.info, Failure("crashed", "Lost", "gone"), (), owner)

    def summary(self, queue="q"):
        return self.ledger.summaries([queue])[queue]

    def listed(self):
        return [self.ledger.messages.describe(*job[:2]).id for job in Unsorted(self.ledger).in_list(self.key, 400)]

    def failed_ids(self):
        return [job.id for job in self.failed.matching(Filter())]

    def lapse(self, lease):
        self.redis.zadd(f"{self.ledger.prefix}leases", {lease.id: 1})

    def commands(self):
        return self.redis.info("stats")["total_commands_processed"]
