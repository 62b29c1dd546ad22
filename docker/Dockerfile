# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t hero-flwr:cpu .
#   docker build -f docker/Dockerfile --target cuda -t hero-flwr:cuda .
# For a smaller image, leave extras out with --build-arg EXTRAS="graph".
FROM python:3.11-slim-bookworm AS base
# Compose may run the image under the kit owner's id, which has no name or home here.
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 HOME=/tmp USER=hero
RUN useradd --uid 1000 --no-create-home hero
WORKDIR /src
ARG EXTRAS="graph pretrained tensorboard"
COPY pyproject.toml constraints.txt ./
RUN python -c "import sys, tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *(r for e in sys.argv[1:] for r in p['optional-dependencies'][e]), sep='\n')" $EXTRAS > requirements.txt
ENTRYPOINT ["hero"]

# The source has a stage of its own, so that an edit to it installs no dependency again.
FROM base AS wheel
COPY README.md LICENSE ./
COPY hero_flwr hero_flwr
COPY configs configs
RUN pip wheel --no-deps --wheel-dir /wheel .

# Torch's default build brings its own CUDA libraries. The host needs NVIDIA's driver and container toolkit.
FROM base AS cuda
RUN pip install --constraint constraints.txt -r requirements.txt
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /kit
USER 1000

FROM base AS cpu
RUN pip install --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu --no-deps torch torchvision \
    && pip install --constraint constraints.txt -r requirements.txt
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl
WORKDIR /kit
USER 1000
