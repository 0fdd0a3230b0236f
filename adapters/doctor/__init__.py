"""What is wrong with a project, judged from its config, its application and the live Redis."""

from watchbill.adapters.doctor.examination import examine
from watchbill.adapters.protocol.finding import Finding

__all__ = ["Finding", "examine"]
