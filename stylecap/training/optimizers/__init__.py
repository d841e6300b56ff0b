"""Optimizers that extend AdamW: Muon for matrices, and RowAdam for sparse embeddings."""
