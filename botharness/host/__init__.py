"""The Host: it feeds events to the kernel and acts on the effects that come back. It holds no lifecycle rule."""

from .host import Host

__all__ = ["Host"]
