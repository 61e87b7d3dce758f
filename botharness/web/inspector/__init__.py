"""The inspector: a live page on a profile, and the control API through which commands reach a running Host."""

from .app import inspecting, viewing

__all__ = ["inspecting", "viewing"]
