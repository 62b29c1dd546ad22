"""Metrics, tables, figures and the HTML page. Reports read run folders and nothing else."""

from hero_flwr.reports.writing import write_report, write_run_report

__all__ = ["write_report", "write_run_report"]
