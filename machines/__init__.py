"""Every lifecycle of the runtime, as a table. `lifecycle` explains how to read one."""

from .admission import ADMISSION
from .ask import ASK
from .delivery import DELIVERY
from .host import HOST
from .lifecycle import STAY, Edge, Ignore, Lifecycle, Refusal, Rule, Trigger
from .liveness import LIVENESS
from .orchestrator import ORCHESTRATOR
from .outbox import OUTBOX

MACHINES = {machine.name: machine for machine in (LIVENESS, ASK, DELIVERY, ORCHESTRATOR, ADMISSION, OUTBOX, HOST)}

__all__ = ["MACHINES", "STAY", "Edge", "Ignore", "Lifecycle", "Refusal", "Rule", "Trigger"]
