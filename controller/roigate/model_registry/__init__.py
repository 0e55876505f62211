"""MLflow's model registry: its versions, its alias and its tags."""
