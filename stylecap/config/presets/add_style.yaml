# What `add-style` changes in the captioner's preset, by model type.

overrides:
  vlm: {}

  keyword_lm:
    writing: {sentences: 1000, pool: 40000, held_out: 24}
    decoder: {learning_rate: 8.0e-3, batch: 8, validate_every: 16, patience: 2}
    calibration: {photos: 48, share: 0.2}

  keyword_lstm:
    most_steps: 240
    concepts: {drop: 0.05}
    decoder: {learning_rate: 2.0e-2, batch: 32, validate_every: 20, patience: 2, style_rate: 1}
    calibration: {share: 0.2}

  dln_lstm:
    decoder: {learning_rate: 3.0e-3, style_rate: 3}
