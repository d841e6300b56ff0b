"""Readers for the files that users provide.

Each kind of input has a subpackage with one module per format. A new format needs a module and an
entry in the dispatch table of that subpackage's `__init__`:

- `captions`: images and their captions (`JSON_LAYOUTS`).
- `style_text`: documents and exports of posts (`READERS_BY_SUFFIX`).
- `parallel`: sentences for translation (`MARKUP_PARSERS`).

`pairs`, `dictionary`, `results` and `style_corpora` are entry points built on those. The other
modules are shared: `text` and `encoding_detection` decode bytes; `records`, `delimited` and
`tables` parse rows; `options`, `mixed_encodings` and `skipped` hold a reader's arguments.
"""
