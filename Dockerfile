# The image that Kubernetes Jobs run: docker build --tag fedsim:0.1.0 .
# For GPUs and pretrained models, add: --build-arg EXTRAS=[gpu,pretrained]
FROM python:3.13-slim-bookworm
ARG EXTRAS=""

# g++ compiles the kernel and git reads repositories; the others check OpenCL and GLSL.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git clang glslang-tools \
    && rm -rf /var/lib/apt/lists/*

COPY setup.py pyproject.toml MANIFEST.in NOTICE README.md /source/
COPY requirements /source/requirements
COPY bundling /source/bundling
COPY fedsim /source/fedsim
RUN pip install --no-cache-dir --constraint /source/requirements/lock.txt "/source${EXTRAS}" \
    && rm -rf /source

# Each pod keeps its own corpora, so that no SQLite file lies on the shared volume.
ENV FEDSIM_CACHE=/tmp/fedsim HOME=/tmp
USER 1000
ENTRYPOINT ["fedsim"]
