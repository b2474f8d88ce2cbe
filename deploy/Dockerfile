# From the top of the repository: docker build -f deploy/Dockerfile -t lowtide .
FROM python:3.11-slim-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends npm && pip install uv
COPY . /src
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
RUN uv venv --python python3 /opt/lowtide && uv pip install --python /opt/lowtide '/src[aws]'

FROM python:3.11-slim-trixie
# OpenShift runs it as an arbitrary user in group 0, so that group may write to /data too.
RUN apt-get update && apt-get install -y --no-install-recommends libjemalloc2 \
    && rm -r /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp --no-create-home lowtide \
    && install -d -o lowtide -g 0 -m 770 /data
COPY --from=build /opt/lowtide /opt/lowtide
ENV PATH=/opt/lowtide/bin:$PATH LD_PRELOAD=libjemalloc.so.2 LOWTIDE_DATA_DIR=/data HOME=/tmp
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["lowtide"]
CMD ["serve", "--host", "0.0.0.0"]
