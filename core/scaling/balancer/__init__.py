"""How many processes each queue gets. The live pool and the simulator call the same pure function."""

from watchbill.core.scaling.balancer.decide import balance
from watchbill.core.scaling.balancer.meter import Meter
from watchbill.core.scaling.balancer.plan import Memory, Plan
from watchbill.core.scaling.balancer.readings import Host, Reading

__all__ = ["Host", "Memory", "Meter", "Plan", "Reading", "balance"]
