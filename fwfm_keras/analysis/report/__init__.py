"""Writes a report on one model as a self-contained HTML page."""

from fwfm_keras.analysis.report.page import write_report

__all__ = ["write_report"]
