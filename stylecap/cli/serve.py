"""`stylecap serve`."""

import logging
import threading

log = logging.getLogger(__name__)


def serve_models(
    *,
    model: list[str] | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    no_api_key: bool = False,
) -> None:
    """Serve models over HTTP with Ray Serve, with a web page to try them.

    Prints the server's URL, and runs until Ctrl-C.

    Args:
        model: A model directory, or an MLflow or S3 URI. NAME=MODEL sets the name that clients use.
            Repeatable. Defaults to the starter model.
        host: The address to listen on. A non-loopback address requires an API key in the
            environment variable STYLECAP_API_KEY.
        port: The port to listen on.
        no_api_key: Allow a non-loopback --host without an API key. Anyone who can reach it can then
            send requests.
    """
    from stylecap.distributed.cluster import check_packages_installed, exit_on_sigterm

    check_packages_installed("ray", "fastapi")  # before the import that needs them
    from stylecap.serving.launcher import run_server

    with exit_on_sigterm(), run_server(model or [], host, port, no_api_key=no_api_key) as url:
        print(url, flush=True)
        log.info("Serving. Press Ctrl-C to stop.")
        threading.Event().wait()
