"""Extractors of plain text from document formats, one module per format."""
