# podman build -t coil2coil .    docs/how-to/pipeline.md has the commands for Docker and Apptainer.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE requirements.lock /source/
COPY src /source/src
RUN python3 -m venv /opt/coil2coil \
    && /opt/coil2coil/bin/pip install --no-cache-dir -c /source/requirements.lock /source \
    && rm -r /source

# Apptainer passes the user's environment and home in. Neither may change which Python code runs.
ENV PATH=/opt/coil2coil/bin:/usr/bin:/bin PYTHONNOUSERSITE=1 PYTHONPATH= PYTHONDONTWRITEBYTECODE=1
ENTRYPOINT ["coil2coil"]
