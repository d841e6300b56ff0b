# The presets of `train pivot`. The sections `corpus`, `nmt`, `autoencoding` and `nmt_search` take
# their defaults from the preset `paper` in translator.yaml.

defaults:
  # Keywords translated by a lexicon vary less than captions do, so the tagger overfits sooner.
  tagger: {epochs: 3}
  arranger: {learning_rate: 6.0e-3, weight_decay: 0.1, batch: 64, dropout: 0.1, share: 0.15}
  joint:
    {learning_rate: 2.0e-4, weight_decay: 0.01, batch: 32, clip: 0, dropout: 0.3, validate_every: 1000}

presets:
  # A keyword tagger, and a pretrained language model of which only the norms are trained.
  fluent:
    extends: captioner.keyword-lm

  small:
    extends: captioner.small

  # The joint model of the pivot paper.
  paper:
    extends: captioner.paper
    model_type: pivot_pipeline
    settings:
      writing: {vocabulary: 50000, min_count: 5, max_length: 16}
      decoder: {width: 512, learning_rate: 4.0e-4, batch: 50, clip: 0, normalised: false}
      search: {beam: 5, length_penalty: 1.0}
