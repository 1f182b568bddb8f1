"""The results as one HTML file that needs neither a network nor scripts."""

from flrwatch.report.page import write_report

__all__ = ["write_report"]
