"""The hyperparameters of one training stage."""

from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from stylecap.config.base import Config, Dropout


class TrainingConfig(Config):
    """The optimizer, batching and validation of one stage, and the size of its network."""

    WARMUP_STEPS: ClassVar[int] = 20
    REPORT_INTERVAL_STEPS: ClassVar[int] = 10
    """The number of steps between metrics records."""

    learning_rate: PositiveFloat
    """The peak learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """The AdamW weight decay of the weight matrices."""
    micro_batch_size: PositiveInt = Field(alias="batch")
    """The number of examples in a micro-batch; for a translator, in `batch_unit`."""
    micro_batches_per_step: PositiveInt = Field(2, alias="micro_batches")
    """The micro-batches in an optimizer step, over all workers. Use a multiple of `workers`."""
    steps: PositiveInt | None = None
    """The number of steps in this stage, overriding its part of the run's budget."""
    max_grad_norm: NonNegativeFloat = Field(1.0, alias="clip")
    """The gradient clipping norm; 0 disables clipping."""
    validation_interval: PositiveInt = Field(200, alias="validate_every")
    """The number of steps between validations."""
    early_stopping_patience: PositiveInt = Field(4, alias="patience")
    """The number of validations without improvement after which early stopping ends the stage."""
    hidden_size: PositiveInt = Field(256, alias="width")
    """The hidden size of the network."""
    dropout: Dropout = 0.0
    """The dropout probability."""


class FewStepConfig(TrainingConfig):
    """A stage of a few long steps."""

    WARMUP_STEPS: ClassVar[int] = 1
    REPORT_INTERVAL_STEPS: ClassVar[int] = 1


class EpochLimitedConfig(TrainingConfig):
    """A stage that overfits within a few epochs, and so is limited in long runs too."""

    time_fraction: Annotated[float, Field(gt=0, lt=0.9)] = Field(alias="share")
    """The maximum fraction of `minutes` that this stage may use."""
    max_epochs: PositiveInt = Field(5, alias="epochs")
    """The maximum number of epochs, unless `steps` is set. Later stages get the unused time."""
    min_steps: PositiveInt = 600
    """The number of steps allowed even if, on a small dataset, they exceed `epochs`."""
