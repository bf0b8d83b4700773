# One image for every node, since Ray needs the same Python and Ray on all of them. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t pact-grid:cpu .
#   docker build -f deploy/Dockerfile -t pact-grid:gpu --build-arg ENGINE=vllm==0.35.0 .
#
# The head needs an engine only if it serves models itself.
FROM python:3.11.7-slim

# KubeRay's health checks call wget, and vLLM compiles kernels as it starts.
RUN apt-get update && apt-get install --yes --no-install-recommends build-essential wget \
    && rm -rf /var/lib/apt/lists/*

# PACT's requirements are here so that a job installs nothing. PACT itself travels with each job.
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY pact /src/pact
COPY adapters /src/adapters
COPY catalog /src/catalog
COPY hardware /src/hardware
COPY grid /src/grid
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

# The engine has an environment of its own, so that its pins never fight with ours.
ARG ENGINE="transformers[serving]==5.27.1 tokenizers<1 torch"
RUN python -m venv /opt/engine && /opt/engine/bin/pip install --no-cache-dir $ENGINE

RUN useradd --create-home --uid 1000 ray
# GKE mounts the NVIDIA driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
USER ray
WORKDIR /home/ray
ENV PACT_VLLM=/opt/engine/bin/vllm PACT_TRANSFORMERS=/opt/engine/bin/transformers RAY_USAGE_STATS_ENABLED=0
