"""Styles for `fluent`: gains that are learned from text, and the rewriter that applies them."""
