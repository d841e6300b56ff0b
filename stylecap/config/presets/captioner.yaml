# The presets of `train dln`.

defaults:
  base: {learning_rate: 1.0e-2, batch: 1, share: 0.5, epochs: 3, min_steps: 60, validate_every: 100}
  tagger: {learning_rate: 3.0e-3, weight_decay: 0.2, batch: 64, dropout: 0.35, share: 0.3}
  decoder: {learning_rate: 4.0e-3, batch: 16}

presets:
  # A pretrained vision-language model and a pretrained language model. Only norms are trained.
  fluent:
    model_type: vlm
    settings:
      lambda: 0
      # Most errors are in the last phrase of a long plain caption.
      search: {beam: 3, length_penalty: 0.3}
      writing: {sentences: 144, pool: 4000, held_out: 12}
      decoder:
        {language_model: HuggingFaceTB/SmolLM2-360M, learning_rate: 2.4e-2, batch: 12, clip: 0}

  # A keyword tagger in front of a pretrained language model: `fluent` in `train pivot`.
  keyword-lm:
    model_type: keyword_lm

  # A keyword tagger and an LN-LSTM, trained from scratch in any language.
  small:
    model_type: keyword_lstm
    settings:
      lambda: 0.68
      concepts: {drop: 0.14}
      writing: {sentences: 12000, held_out: 300}
      decoder: {batch: 64, dropout: 0.1, weight_decay: 0.05, style_rate: 0.57}
      calibration: {photos: 200, share: 0.05}

  # For budgets under three minutes, in which narrow networks learn the most, from many small steps
  # and without dropout.
  short-run:
    extends: captioner.small
    settings:
      writing: {vocabulary: 3000}
      tagger: {width: 128, batch: 24, learning_rate: 1.0e-2, dropout: 0}
      decoder: {width: 128, batch: 16, learning_rate: 1.0e-2, dropout: 0}

  # The model of the Domain Layer Norm paper.
  paper:
    model_type: dln_lstm
    settings:
      lambda: 0.7
      backbone: {name: timm/resnet50.a1_in1k, grid: 0}
      writing: {sentences: 10000, held_out: 600}
      decoder: {learning_rate: 6.0e-3, batch: 64, dropout: 0.3, validate_every: 400}
      search:
        beam: 2
        length_penalty: 1.5
        block_repeats: false
        one_sentence: false
        coverage: 0
      calibration: {photos: 200, share: 0.05, recognition: 0.8}

overrides:
  # The decoder learns plain captions quickly, and needs no more noise than the tagger's errors.
  without_styles:
    base: {share: 0.89}
    tagger: {share: 0.6}
    concepts: {drop: 0.05}

  # With `init_from`. A user's own names are new to the model, and take more epochs than a style.
  fine_tuning:
    base: {epochs: 6, validate_every: 1000}

  # For any language other than English.
  multilingual:
    decoder: {sentence_encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}
