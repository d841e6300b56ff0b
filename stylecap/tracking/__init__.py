"""Experiment tracking with MLflow: runs, their provenance, and the model registry."""
