# The image for Vertex AI and Beam's workers. From the project's folder:
#   docker build -f tfx_pipeline/Dockerfile -t REGISTRY/fwfm-tfx .
# Debian 13, because TFX 1.21's wheels need glibc 2.39.
FROM python:3.13-slim-trixie

# One of TFX's dependencies is built from source.
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/fwfm-keras
COPY LICENSE pyproject.toml README.md ./
COPY fwfm_keras fwfm_keras
COPY tfx_pipeline tfx_pipeline
# Each step on Vertex AI imports Kubeflow's SDK.
RUN pip install --no-cache-dir ".[tfx,kubeflow,gpu]" "apache-beam==2.79.0"

# Where GKE and Vertex AI put NVIDIA's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64

# Beam's runners start their workers through this program. Vertex AI gives its own command.
COPY --from=apache/beam_python3.13_sdk:2.79.0 /opt/apache/beam /opt/apache/beam
ENTRYPOINT ["/opt/apache/beam/boot"]
