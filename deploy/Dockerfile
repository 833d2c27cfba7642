# One image for the driver, the scheduler and the workers, which must have the same zooport.
#   docker build -f deploy/Dockerfile -t zooport .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=s3,gcs,azure,hf,tflite,openvino
WORKDIR /source
COPY README.md pyproject.toml constraints.txt ./
COPY codecs codecs
COPY pipeline pipeline
RUN python -m venv /opt/zooport \
    && /opt/zooport/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/zooport /opt/zooport
RUN useradd --uid 10001 --create-home zooport
ENV PATH=/opt/zooport/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/zooport
CMD ["zooport", "--help"]
