"""The four steps of an experiment day, and the work that the CLI and the DAGs share."""
