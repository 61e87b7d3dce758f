"""Every lifecycle of the runtime, as a table. `lifecycle` explains how to read one."""

from .admission import ADMISSION
from .ask import ASK
from .delivery import DELIVERY
from .lifecycle import Edge, Ignore, Lifecycle, Refusal, Rule
from .liveness import LIVENESS
from .orchestrator import ORCHESTRATOR
from .outbox import OUTBOX

MACHINES = {machine.name: machine for machine in (LIVENESS, ASK, DELIVERY, ORCHESTRATOR, ADMISSION, OUTBOX)}

__all__ = ["MACHINES", "Edge", "Ignore", "Lifecycle", "Refusal", "Rule"]
