"""What becomes of Orchestrators when a person is forgotten: their own retire, and others that saw them start afresh."""

from ...kernel.erasure import Erasure
from ...kernel.kernel import Kernel
from ...kernel.module import Module
from .orchestrator import Orchestrator
from .runtime import Orchestrators


class OrchestratorForgetting(Module):
    """The hooks through which `forget` reaches the table of `Orchestrators`."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self._runtime = kernel[Orchestrators]

    def plan_forget(self, erasure: Erasure) -> None:
        runtime = self._runtime
        own = {(bot, scope) for bot in self.bots.ids(removed_too=True) for scope in erasure.conversations}
        erasure.witnesses.update(row.id for scope in erasure.scopes | own if (row := runtime.of_scope(*scope)))
        erasure.sessions |= runtime.sessions.of_orchestrators(erasure.witnesses)

    def forget(self, erasure: Erasure) -> None:
        for orchestrator in filter(None, map(self._runtime.orchestrators.get, sorted(erasure.witnesses))):
            if orchestrator.scope in erasure.conversations:
                orchestrator.fire("retire")
            else:
                self._restart(orchestrator)

    def _restart(self, orchestrator: Orchestrator) -> None:
        orchestrator.fire("restart")
        returning = self._runtime.inbox.unfinished(orchestrator.bot, orchestrator.scope)
        self.kernel.ledger.drop_rootless_arguments([item.id for item in returning if item.has_calls])
