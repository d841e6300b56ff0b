"""The HTTP server: a FastAPI application that runs in Ray Serve replicas, and its web page.

A request passes through `metrics` and `middleware` to its handler in `routes`, whose bodies are in
`schemas`. The handler gets a model from `model_manager` and runs it through `batcher`. `app`
defines the Ray Serve deployments, `launcher` starts them, and `static/` holds the page.
"""
