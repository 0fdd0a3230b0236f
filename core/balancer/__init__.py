"""How many processes each queue gets. The live pool and the simulator call the same pure function."""

from watchbill.core.balancer.decide import balance
from watchbill.core.balancer.meter import Meter
from watchbill.core.balancer.plan import Memory, Plan
from watchbill.core.balancer.readings import Host, Reading

__all__ = ["Host", "Memory", "Meter", "Plan", "Reading", "balance"]
