# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t hero-flwr:cpu .
#   docker build -f docker/Dockerfile --target cuda -t hero-flwr:cuda .
FROM python:3.11-slim-bookworm AS base
# Compose may run the image under the kit owner's id, which has no name or home here.
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 HOME=/tmp USER=hero
RUN useradd --uid 1000 --no-create-home hero
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY hero_flwr hero_flwr
COPY configs configs
ENTRYPOINT ["hero"]

# Torch's default build brings its own CUDA libraries. The host needs NVIDIA's driver and container toolkit.
FROM base AS cuda
RUN pip install --constraint constraints.txt .
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /kit
USER 1000

FROM base AS cpu
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch torchvision \
    && pip install --constraint constraints.txt .
WORKDIR /kit
USER 1000
