"""The one rule for writing results: replace only an earlier result of the same kind, and wholly."""

from otoloop.outputs.output import Output

__all__ = ["Output"]
