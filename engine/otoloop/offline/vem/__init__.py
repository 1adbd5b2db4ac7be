"""Separation of moving sources by variational EM, and its static baseline."""

from otoloop.offline.vem.methods import StaticEm, Vem

__all__ = ["StaticEm", "Vem"]
