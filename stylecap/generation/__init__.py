"""Autoregressive decoding: the beam search, and the decoders that adapt translators to it."""
