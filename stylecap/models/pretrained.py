"""Loading a frozen transformers model from a local directory."""

from pathlib import Path
from typing import Any


def load_frozen_model(model_class: Any, directory: Path, **options: Any) -> tuple[Any, set[str]]:
    """Return the `model_class` in `directory`, and the names of the weights that its files lack.

    `options` are passed to `from_pretrained`.
    """
    import transformers  # the import takes seconds

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, loading_info = model_class.from_pretrained(
        directory,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    return model.eval().requires_grad_(False), set(loading_info["missing_keys"])
