"""What users set: the spec, model files and the environment."""
