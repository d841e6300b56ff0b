"""The base class of all configs, and the field types that they share."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.fields import FieldInfo


class FieldRole(Enum):
    """An annotation that tells `RunSettings` how to treat a field."""

    INPUT_PATH = auto()
    """The field holds paths that the run reads."""
    INLINE = auto()
    """The field is a config whose keys are written at the top level, without a prefix."""


HUB_NAME_PATTERN = r"^\w[\w.-]*/\w[\w.-]*$"


def _resolve_model_name(name: str) -> str:
    """Make a directory absolute, so that it is valid in any process, and check a Hub name."""
    if (path := Path(name).expanduser()).is_absolute() or (name and path.is_dir()):
        return str(path.absolute())
    if not re.match(HUB_NAME_PATTERN, name):
        raise ValueError("it must be a directory, or a Hub name of the form OWNER/MODEL")
    return name


ModelType = Literal[
    "vlm", "keyword_lm", "keyword_lstm", "dln_lstm", "pivot_pipeline", "transformer", "lstm_seq2seq"
]
"""Selects a model's class, its recipe and the keys that its settings accept."""
Precision = Literal["auto", "fp32", "bf16"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Language = Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]
HubName = Annotated[str, Field(pattern=HUB_NAME_PATTERN)]
ModelName = Annotated[str, BeforeValidator(str), AfterValidator(_resolve_model_name)]
"""A pretrained model's name on the Hugging Face Hub, or the absolute path of its directory."""
InputPath = Annotated[Path | None, FieldRole.INPUT_PATH]
InputPaths = Annotated[tuple[Path, ...], FieldRole.INPUT_PATH]


class Config(BaseModel):
    """An immutable, validated record that rejects unknown fields."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def iterate_keys(cls, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
        """Yield the dotted key, after `prefix`, and the field of every setting in this config."""
        for name, field in cls.model_fields.items():
            key, field_type = prefix + (field.alias or name), field.annotation
            if isinstance(field_type, type) and issubclass(field_type, Config):
                is_inline = FieldRole.INLINE in field.metadata
                yield from field_type.iterate_keys(prefix if is_inline else f"{key}.")
            else:
                yield key, field

    @classmethod
    @cache
    def get_inline_configs(cls) -> dict[str, Any]:
        """Return the class of each config whose keys are top-level keys, by its field name."""
        return {
            name: field.annotation
            for name, field in cls.model_fields.items()
            if FieldRole.INLINE in field.metadata
        }
