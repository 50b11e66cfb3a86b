"""Writes a report on one model as a self-contained HTML page."""

from fwfm_keras.analysis.report.page import checked_path, write_report

__all__ = ["checked_path", "write_report"]
