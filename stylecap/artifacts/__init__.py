"""Stored models: their contents, their directory format, its migrations, and where they are."""
