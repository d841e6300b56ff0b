"""Running a trained model: captioners, translators, style specs and batch inference."""
