"""The HTTP routes, and the FastAPI application that combines them with the middleware.

To add a route, decorate its handler with `router` and define its bodies in `schemas`. A route that
takes a body also needs an entry in `MAX_BODY_BYTES`. A route's `name` is the prefix of its OpenAPI
operation id, on which generated clients depend.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Annotated

import prometheus_client
from fastapi import (
    APIRouter,
    Depends,
    FastAPI,
    File,
    Form,
    HTTPException,
    Request,
    Response,
    UploadFile,
)
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from stylecap.config.caption_options import parse_caption_options
from stylecap.data.images import load_pixels
from stylecap.errors import UserError
from stylecap.inference.captioner import Caption, Captioner
from stylecap.inference.style_adapter import PLAIN
from stylecap.inference.translator import Translator
from stylecap.serving.batcher import AdmissionController, RequestBatcher
from stylecap.serving.metrics import MetricsMiddleware, ReplicaMetrics
from stylecap.serving.middleware import MEBIBYTE, AccessPolicy, AuthMiddleware, BodyLimitMiddleware
from stylecap.serving.model_manager import ModelManager, ServedModel
from stylecap.serving.schemas import (
    MAX_CHARACTERS,
    MAX_REQUEST_KEYWORDS,
    MAX_STYLES,
    CaptionResponse,
    ModelInfo,
    ModelListResponse,
    RestyleRequest,
    RestyleResponse,
    ShortString,
    StyledCaption,
    TranslationRequest,
    TranslationResponse,
)

IMAGE_DECODER_THREADS = 2
MAX_BODY_BYTES = {
    "/v1/captions": 64 * MEBIBYTE,
    "/v1/restyle": MEBIBYTE,
    "/v1/translations": MEBIBYTE,
}
STATIC_DIRECTORY = Path(__file__).with_name("static")
STATIC_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
"""The file name and media type for each path of the web page."""
STATIC_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
PUBLIC_PATHS = {*STATIC_FILES, "/healthz", "/openapi.json"}
"""The paths that need no API key."""


@dataclass(frozen=True)
class ReplicaState:
    """The objects that all requests to one replica share."""

    model_manager: ModelManager
    admission: AdmissionController
    batcher: RequestBatcher
    image_executor: ThreadPoolExecutor
    metrics: ReplicaMetrics


async def _get_replica_state(request: Request) -> ReplicaState:
    return request.app.state.replica


Replica = Annotated[ReplicaState, Depends(_get_replica_state)]
router = APIRouter()


@router.post("/v1/captions", name="caption", response_model_exclude_defaults=True)
async def caption_image(
    replica: Replica,
    image: Annotated[UploadFile, File(description="An image file.")],
    style: Annotated[
        list[ShortString] | None, Form(description="Style specs, such as humor:0.5.")
    ] = None,
    model: Annotated[ShortString | None, Form()] = None,
    candidates: Annotated[int | None, Form(description="The number of captions.")] = None,
    max_words: Annotated[int | None, Form(description="The maximum words in a caption.")] = None,
    context: Annotated[ShortString | None, Form(description="A title or a product name.")] = None,
    keywords: Annotated[
        list[ShortString] | None,
        Form(description="Your own nouns.", max_length=MAX_REQUEST_KEYWORDS),
    ] = None,
    seed: Annotated[int | None, Form(description="The seed of styled captions.")] = None,
) -> CaptionResponse:
    """Caption `image` in each `style`. The default `model` is the first captioner."""
    served = replica.model_manager.get_captioner(model)
    captioner = served.model
    style_specs = _expand_style_specs(captioner, style or [PLAIN])
    options = parse_caption_options(
        candidates=candidates, max_words=max_words, context=context, keywords=keywords, seed=seed
    )
    captioner.check_options(options)
    with replica.admission.admit_request():
        pixels = await asyncio.get_running_loop().run_in_executor(
            replica.image_executor, lambda: load_pixels(image.file.read(), captioner.image_size)
        )
        captions = await replica.batcher.caption(captioner, pixels, style_specs, options)
    return CaptionResponse(
        model=served.name,
        version=served.version,
        captions=[_format_caption(caption, bool(candidates)) for caption in captions],
        concepts=captions[0].keywords,
        warnings=captioner.warnings,
    )


@router.post("/v1/restyle", name="restyle", response_model_exclude_defaults=True)
async def restyle_captions(replica: Replica, body: RestyleRequest) -> RestyleResponse:
    """Rewrite each of the plain `captions` in `style`."""
    served = replica.model_manager.get_captioner(body.model)
    if len(specs := served.model.parse_style_specs(body.style)) > 1:
        raise HTTPException(422, f"`style` must select one style, got {body.style!r}.")
    options = parse_caption_options(**body.model_dump(exclude={"captions", "style", "model"}))
    requests = served.model.prepare_restyle_requests(body.captions, options)
    with replica.admission.admit_request():
        captions = await replica.batcher.generate_captions(
            served.model, list(product(requests, specs))
        )
    return RestyleResponse(
        model=served.name,
        version=served.version,
        captions=[_format_caption(caption, bool(body.candidates)) for caption in captions],
    )


@router.post("/v1/translations", name="translate")
async def translate_lines(replica: Replica, body: TranslationRequest) -> TranslationResponse:
    """Translate each of `lines`."""
    served = replica.model_manager.get_translator(body.model)
    if (character_count := sum(map(len, body.lines))) > MAX_CHARACTERS:
        raise HTTPException(
            413, f"`lines` has {character_count:,} characters; the limit is {MAX_CHARACTERS:,}."
        )
    with replica.admission.admit_request():
        translations = await replica.batcher.translate(served.model, body.lines)
    return TranslationResponse(model=served.name, version=served.version, translations=translations)


@router.get("/v1/models", name="models")
async def list_models(replica: Replica) -> ModelListResponse:
    """List the served models, with their languages and styles."""
    served_models = replica.model_manager.models.values()
    return ModelListResponse(models=[_describe_model(served) for served in served_models])


@router.get("/healthz", name="health")
async def get_health() -> dict[str, str]:
    """Report that the replica is running."""
    return {"status": "ok"}


@router.get("/metrics", name="metrics", response_class=Response)
async def get_metrics(replica: Replica) -> Response:
    """Return the Prometheus metrics of the replica that handles this request."""
    content = prometheus_client.generate_latest(replica.metrics.registry)
    return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)


async def get_static_file(request: Request) -> Response:
    """Return the one of `STATIC_FILES` that `request` names."""
    file_name, media_type = STATIC_FILES[request.scope["path"]]
    content = (STATIC_DIRECTORY / file_name).read_bytes()
    return Response(content, headers=STATIC_HEADERS, media_type=media_type)


def create_app(model_manager: ModelManager, policy: AccessPolicy, replica_id: str) -> FastAPI:
    """Return the application that serves `model_manager`'s models to the clients of `policy`.

    `replica_id` labels its metrics.
    """
    admission = AdmissionController()
    metrics = ReplicaMetrics(replica_id, lambda: admission.pending_count)
    batcher = RequestBatcher(admission, metrics.record_batch_size)
    image_executor = ThreadPoolExecutor(IMAGE_DECODER_THREADS, "image-decoder")

    app = FastAPI(title="stylecap", version=version("stylecap"), docs_url=None, redoc_url=None)
    app.state.replica = ReplicaState(model_manager, admission, batcher, image_executor, metrics)
    app.include_router(router)
    for path in STATIC_FILES:
        app.add_route(path, get_static_file)
    for error_class in (UserError, RequestValidationError):
        app.add_exception_handler(error_class, _handle_invalid_request)
    # The middleware that is added last runs first.
    app.add_middleware(BodyLimitMiddleware, max_bytes_by_path=MAX_BODY_BYTES)
    app.add_middleware(AuthMiddleware, policy=policy, public_paths=PUBLIC_PATHS)
    app.add_middleware(MetricsMiddleware, metrics=metrics, routes=MAX_BODY_BYTES.keys())
    return app


def _expand_style_specs(captioner: Captioner, specs: list[str]) -> list[str]:
    """Validate `specs` and expand `all`. The limit applies both before and after the expansion."""
    if len(specs) <= MAX_STYLES:
        specs = list(captioner.parse_style_specs(specs))
    if len(specs) > MAX_STYLES:
        raise HTTPException(422, f"`style` accepts at most {MAX_STYLES} specs, got {len(specs)}.")
    return specs


def _format_caption(caption: Caption, include_candidates: bool) -> StyledCaption:
    return StyledCaption(
        style=caption.style,
        caption=str(caption),
        confidence=caption.confidence,
        candidates=caption.candidates if include_candidates else [],
        warnings=caption.warnings,
    )


def _describe_model(served: ServedModel[Captioner | Translator]) -> ModelInfo:
    model = served.model
    if isinstance(model, Translator):
        kind, languages, styles = "translator", list(model.languages), []
    else:
        kind, languages, styles = "captioner", [model.language], [PLAIN, *model.styles]
    return ModelInfo(
        name=served.name, version=served.version, kind=kind, languages=languages, styles=styles
    )


async def _handle_invalid_request(request: Request, error: Exception) -> Response:
    """Respond with 422. FastAPI's default handler would echo the input, which may be an image."""
    if isinstance(error, RequestValidationError):
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"][1:])) or "body"
        return JSONResponse({"detail": f"{location}: {details['msg'][:200]}."}, 422)
    return JSONResponse({"detail": str(error)}, 422)
