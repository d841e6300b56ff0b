# docker build --file cluster/Dockerfile --tag stylecap .
# PyPI's torch bundles the CUDA libraries, so a GPU node needs only the driver.
FROM python:3.14-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless g++ rsync wget \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/stylecap
COPY pyproject.toml README.md ./
COPY stylecap stylecap
RUN pip install --no-cache-dir '.[train]'
COPY jobs jobs
COPY tune tune
ENV STYLECAP_HOME=/shared/stylecap HF_HOME=/shared/huggingface \
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 NVIDIA_DRIVER_CAPABILITIES=compute,utility
