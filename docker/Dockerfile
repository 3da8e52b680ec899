# From the repository's root: docker build -f docker/Dockerfile -t ndops .
ARG BASE=python:3.14-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PATH=/opt/ndops/bin:$PATH
RUN python3 -m venv /opt/ndops
COPY requirements/serve.lock requirements/test.lock /locks/
# The test lock holds the versions of the extras.
RUN pip install --quiet --requirement /locks/serve.lock --constraint /locks/test.lock onnx
COPY LICENSE README.md pyproject.toml /source/
COPY ndops /source/ndops
COPY ops_core /source/ops_core
COPY service /source/service
RUN pip install --quiet --no-deps /source && pip uninstall --quiet --yes pip

COPY docker/seed /seed
# Arguments of `ndops warm`, such as "relu matmul --dtype float16". Empty means every op.
ARG WARM=""
# Ignored on other processors, which have one level.
ARG X86_LEVELS="x86-64-v3 x86-64-v4"
RUN set -eu; \
    bundled=$(python -c 'from ops_core.kernels.runtime.cache import BUNDLED; print(BUNDLED)'); \
    if [ "$(uname -m)" = x86_64 ]; then levels=$X86_LEVELS; else levels=generic; fi; \
    for level in $levels; do \
        NDOPS_CPU=$level NDOPS_CACHE_DIR=/seed ndops warm --into "$bundled" $WARM; \
    done; \
    chmod -R a+rX "$bundled"

FROM ${BASE}
# Group 0 may write too, for platforms that choose the user themselves.
RUN install -d -o 10001 -g 0 -m 0770 /data /scratch
COPY --from=build /opt/ndops /opt/ndops
ENV PATH=/opt/ndops/bin:$PATH \
    NDOPS_HOST=0.0.0.0 \
    NDOPS_DATA_DIR=/data \
    NDOPS_CACHE_DIR=/scratch/kernels \
    TMPDIR=/scratch
USER 10001:10001
VOLUME ["/data", "/scratch"]
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s \
    CMD ["python", "-m", "service.probe"]
ENTRYPOINT ["ndops"]
CMD ["serve"]
