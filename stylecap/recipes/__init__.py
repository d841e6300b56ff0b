"""Training recipes. Each package has `prepare(settings, runner)` and `train(settings, runner)`.

`prepare` reads, validates and caches the inputs. `train` also runs the training tasks on the
runner, and returns the model's directory.
"""
