"""The config of the vision-language model that writes the plain captions of `fluent`."""

from typing import Annotated

from pydantic import Field, PositiveInt

from stylecap.config.base import ModelName
from stylecap.config.training import EpochLimitedConfig

DEFAULT_BASE_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
DEFAULT_MATCHER = "google/siglip2-base-patch16-224"


class BaseModelConfig(EpochLimitedConfig):
    """The training of the base model's norms, which are the plain domain."""

    lora_rank: Annotated[int, Field(ge=0, le=256)] = 0
    """The rank of LoRA adapters that are trained with the norms; 0 trains only the norms."""
    lora_lr_multiplier: Annotated[float, Field(gt=0)] = Field(0.05, alias="lora_rate")
    """The learning rate of the LoRA adapters, as a multiple of `learning_rate`."""
    matcher: ModelName = DEFAULT_MATCHER
    """The SigLIP model that matches nouns and captions to an image: a Hub name or a directory."""
    encoding_fraction: Annotated[float, Field(gt=0, lt=1)] = Field(0.6, alias="encoding_share")
    """The maximum fraction of this stage's `minutes` that encoding images may use."""
    max_validation_images: PositiveInt = Field(32, alias="held_out")
    """The maximum number of validation images."""
