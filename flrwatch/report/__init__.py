"""The results as one HTML file that makes no request. Python writes its words, and its script draws the charts."""

from flrwatch.report.files import refresh_report, report_path, write_report

__all__ = ["refresh_report", "report_path", "write_report"]
