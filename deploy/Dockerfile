# The platform and its sandboxes share this image, which is how a sandbox gets the SDK.
#   docker build -f deploy/Dockerfile -t onceward .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/onceward && /opt/onceward/bin/pip install --no-cache-dir '.[postgres,tracing]'

FROM python:3.11-slim
COPY --from=build /opt/onceward /opt/onceward
RUN install -d -o 65534 -g 65534 /data
ENV PATH=/opt/onceward/bin:$PATH HOME=/tmp
USER 65534:65534
EXPOSE 8800
CMD ["onceward-platform", "serve", "--host=0.0.0.0", "--data=/data"]
