# From the repository's root: docker build -f deploy/Dockerfile -t marginstream:0.1.0 .
FROM python:3.14.8-slim-trixie AS base
# numba's cache is valid only for the CPU model that it was compiled for, so the image sets a common one.
# "generic" runs anywhere. "x86-64-v3" is faster, and needs AVX2.
ARG CPU=generic
ENV PATH=/opt/marginstream/venv/bin:$PATH \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""

FROM base AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY core core
COPY connectors connectors
COPY streamers streamers
RUN python -m venv /opt/marginstream/venv \
    && pip install --no-cache-dir --constraint constraints.txt '.[avro,confluent]' \
    && pip uninstall --yes pip \
    && find /opt/marginstream/venv -type d -name tests -prune -exec rm -r {} +
COPY deploy/image /opt/marginstream
RUN NUMBA_CACHE_DIR=/opt/marginstream/kernels python /opt/marginstream/compile_kernels.py \
    && chmod -R a+rX /opt/marginstream

FROM base
COPY --from=build /opt/marginstream /opt/marginstream
ENV NUMBA_CACHE_DIR=/tmp/kernels \
    MPLCONFIGDIR=/tmp/matplotlib \
    OMP_NUM_THREADS=1
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["/opt/marginstream/entrypoint.sh"]
CMD ["--help"]
