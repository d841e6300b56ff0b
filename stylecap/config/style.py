"""The settings of `add-style`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, override

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from stylecap.config.base import FieldRole
from stylecap.config.captioner import (
    UNUSED_CAPTIONER_KEYS,
    CaptionerConfig,
    get_captioner_defaults,
    select_captioner_preset,
)
from stylecap.config.datasets import CaptionerDataConfig
from stylecap.config.nested import merge_settings
from stylecap.config.presets import Preset, load_overrides
from stylecap.config.run import RunSettings

# These models learn a style from text alone, and only the style's offsets change.
_UNUSED_BY_OFFSET_TRAINING = (
    *("images", "captions", "split", "caption_columns", "valid_images", "valid_captions"),
    *("lambda2", "backbone", "tagger", "search", "concepts.min_count", "concepts.limit"),
    *("decoder.width", "writing.vocabulary", "base", "base_model"),
)


class AddStyleSettings(RunSettings):
    """The settings of `stylecap add-style`. `preset` and `language` are those of the model."""

    PRESET_FILE: ClassVar = "captioner"
    UNUSED_KEYS: ClassVar = {
        "vlm": (
            *(*UNUSED_CAPTIONER_KEYS["vlm"], *_UNUSED_BY_OFFSET_TRAINING),
            *("epochs", "most_steps", "writing.max_length"),
        ),
        **{
            model_type: (*UNUSED_CAPTIONER_KEYS[model_type], *_UNUSED_BY_OFFSET_TRAINING, "lambda")
            for model_type in ("keyword_lm", "keyword_lstm")
        },
        "dln_lstm": (*UNUSED_CAPTIONER_KEYS["dln_lstm"], "backbone", "epochs", "most_steps"),
    }

    data: Annotated[CaptionerDataConfig, FieldRole.INLINE]
    captioning: Annotated[CaptionerConfig, FieldRole.INLINE]
    model: Annotated[Path, FieldRole.INPUT_PATH] = Path()
    """The captioner that the styles are added to. If it equals `out`, it is changed in place."""
    replace: bool = False
    """Replace existing styles that have the same names."""
    workers: NonNegativeInt = 0
    """The number of Ray Train workers. The default, 0, avoids Ray's start-up time."""
    max_epochs: PositiveFloat = Field(8, alias="epochs")
    """The maximum number of epochs over a style's sentences, if there is no budget."""
    max_steps_per_style: PositiveInt = Field(48, alias="most_steps")
    """The maximum number of steps for each style, if there is no budget."""
    lambda2: NonNegativeFloat = 0.01
    """The weight of the regularizer R (DLN, Eq. 17), in which `lambda` is λ1."""

    @property
    def is_in_place(self) -> bool:
        """Whether the styles are written into `model` itself."""
        return self.out.resolve() == self.model.resolve()

    @classmethod
    @override
    def _select_default_preset(cls, overrides: Mapping[str, Any]) -> str:
        return select_captioner_preset(overrides.get("language", "en"))

    @classmethod
    @override
    def _get_defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return merge_settings(
            get_captioner_defaults(preset, overrides.get("language", "en"), has_styles=True),
            load_overrides("add_style", preset.model_type),
        )

    @model_validator(mode="after")
    def _check_captioner(self) -> Self:
        self.captioning.check_compatibility(self.model_type, len(self.data.styles))
        return self
