"""Text processing without torch: words, tokenizers, normalization, keywords and content filters."""
