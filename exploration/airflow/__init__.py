"""What the DAGs and the plugin are made of. The pipeline is imported only once a task runs."""
