"""One self-contained HTML page of text, tables, pictures and sound."""

from otoloop.report.page import Report

__all__ = ["Report"]
