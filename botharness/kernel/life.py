"""The model of the host machine."""

from ..errors import Refused
from ..machines import Refusal
from ..machines.host import HOST, WORKS, HostModel


class Life(HostModel):
    """Where a Host is in its life. It is in memory alone, so it is fired outside any transaction."""

    def __init__(self, *, restored: bool) -> None:
        self.state = HOST.initial
        self._restored = restored

    @property
    def works(self) -> bool:
        """Whether the Host delivers, sends, and rings timers."""
        return self.state in WORKS

    def fire(self, trigger: str) -> None:
        HOST.fire(self, trigger)

    def record(self, trigger: str, source: str, payload: object) -> None:
        """Write nothing: a Host must be able to close when its disk has failed."""

    def refusal(self, rule: Refusal, trigger: str) -> Refused:
        return Refused(rule.code, rule.message)

    def is_restored(self) -> bool:
        return self._restored

    def lift_pause(self) -> None:
        self._restored = False
