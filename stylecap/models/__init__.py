"""The neural networks and their building blocks, in plain PyTorch.

Shape comments use these dimension names: `batch_size`, `beam_size`, `length` (of a padded
sequence), `num_tokens` (of a batch whose padding is removed), `hidden_size`, `vocabulary_size` and
`num_styles`.
"""
