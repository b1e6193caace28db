"""Adds the Experiments page and the Report tab to Airflow."""

from exploration.airflow.plugin import ExplorationPlugin

__all__ = ["ExplorationPlugin"]
