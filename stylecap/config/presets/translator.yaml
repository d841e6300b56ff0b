# The presets of `train nmt`.

defaults:
  translator:
    {learning_rate: 4.0e-3, weight_decay: 0.05, batch: 1024, validate_every: 500, dropout: 0.1}
  search: {beam: 5, length_penalty: 1.0}

presets:
  small:
    model_type: transformer

  # For GPUs.
  base:
    model_type: transformer
    settings:
      corpus: {vocabulary: 32000}
      translator: {width: 512, layers: 6, batch: 8192, learning_rate: 2.0e-3}

  # The translator of the pivot paper.
  paper:
    model_type: lstm_seq2seq
    settings:
      corpus: {vocabulary: 50004, max_length: 50}
      translator:
        width: 512
        dropout_from: 0
        batch: 50
        batch_unit: pairs
        optimizer: adam
        learning_rate: 4.0e-4
        weight_decay: 0
        clip: 0
        label_smoothing: 0
        head_start: 0
        validate_every: 2000
      search: {beam: 10}
