# Eole's fastest settings on a CPU, at the sizes of our presets.
common:
  transforms: []
  report_every: 10
  overwrite: true
  src_vocab_size: 100000
  tgt_vocab_size: 100000
  vocab_size_multiple: 8
  seed: 1
  training:
    normalization: tokens
    bucket_size: 32768
    num_workers: 0
    log_attention_entropy: false
    decay_method: cosine
small:
  model:
    architecture: transformer
    layers: 3
    hidden_size: 256
    heads: 4
    transformer_ff: 1024
    share_decoder_embeddings: true
    embeddings: {word_vec_size: 256, position_encoding_type: SinusoidalInterleaved}
  training:
    use_amp: false
    optim: adam
    adam_beta2: 0.98
    param_init_method: normal
    param_init: 0.03
    max_grad_norm: 1
    label_smoothing: 0.1
    dropout: [0.0]
    attention_dropout: [0.0]
    batch_type: tokens
    batch_size: 2048
    valid_batch_size: 2048
paper:
  model:
    architecture: custom  # `rnn` would make the encoder unidirectional
    hidden_size: 512
    layers: 1
    input_feed: 0
    embeddings: {word_vec_size: 512, position_encoding_type: null}
    encoder: {encoder_type: brnn, rnn_type: LSTM}
    decoder: {decoder_type: rnn, rnn_type: LSTM, global_attention: general}
  training:
    use_amp: true
    optim: sparseadam
    max_grad_norm: 0
    dropout: [0.1]
    batch_type: sents
    batch_size: 100
