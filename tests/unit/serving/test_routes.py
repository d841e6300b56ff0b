"""The routes, called in process with a stub model."""

import asyncio
import io
from unittest.mock import AsyncMock, Mock

import httpx2
import pytest
from PIL import Image

from stylecap.inference.captioner import Caption, Captioner
from stylecap.serving.batcher import RequestBatcher
from stylecap.serving.middleware import AccessPolicy
from stylecap.serving.model_manager import ModelManager, ServedModel
from stylecap.serving.routes import create_app


@pytest.mark.parametrize("warnings", [[], ["No word list."]])
def test_response_includes_warnings_only_if_there_are_any(warnings, monkeypatch):
    captioner = Mock(Captioner, warnings=warnings, image_size=32, parse_style_specs=list)
    model_manager = ModelManager()
    model_manager.models = {"model": ServedModel("model", "1", captioner)}
    monkeypatch.setattr(RequestBatcher, "caption", AsyncMock(return_value=[Caption("A dog.")]))
    app = create_app(model_manager, AccessPolicy(), "replica")
    Image.new("RGB", (8, 8)).save(image := io.BytesIO(), "PNG")
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://127.0.0.1")
    response = asyncio.run(client.post("/v1/captions", files={"image": image.getvalue()}))
    assert response.json() == {
        "model": "model",
        "version": "1",
        "captions": [{"style": "plain", "caption": "A dog.", "confidence": 0}],
        "concepts": [],
        **({"warnings": warnings} if warnings else {}),
    }


def test_openapi_operation_ids_are_stable():
    paths = create_app(ModelManager(), AccessPolicy(), "replica").openapi()["paths"]
    assert {operation["operationId"] for path in paths.values() for operation in path.values()} == {
        "caption_v1_captions_post",
        "restyle_v1_restyle_post",
        "translate_v1_translations_post",
        "models_v1_models_get",
        "health_healthz_get",
        "metrics_metrics_get",
    }
