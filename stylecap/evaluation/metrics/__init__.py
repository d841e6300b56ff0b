"""Caption and translation metrics, with one module for each family."""
