"""Starting and stopping PostgreSQL, Airflow and the MLflow server."""
