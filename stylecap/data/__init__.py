"""Input data: file readers, image decoding, cached arrays, samplers and the synthetic dataset."""
