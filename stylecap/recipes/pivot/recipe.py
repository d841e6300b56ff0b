"""The choice between the two routes from source-language captions to the target language."""

from pathlib import Path

from stylecap.artifacts.serialization import save_model
from stylecap.config import PivotSettings
from stylecap.recipes.pivot.joint_route import JointRoute, prepare_joint_route
from stylecap.recipes.pivot.keyword_route import KeywordRoute, prepare_keyword_route
from stylecap.training.task import TaskRunner


def prepare(settings: PivotSettings, runner: TaskRunner) -> JointRoute | KeywordRoute:
    """Read, validate and cache the inputs of the route that `settings.model_type` selects."""
    if settings.model_type == "pivot_pipeline":
        return prepare_joint_route(settings, runner)
    return prepare_keyword_route(settings, runner)


def train(settings: PivotSettings, runner: TaskRunner) -> Path:
    """Train the captioner that `settings` describes on `runner`, and return its directory."""
    save_model(prepare(settings, runner).train(runner), settings.out)
    return settings.out
