# Serves the models that models.config lists: docker compose -f deploy/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.20.0
    entrypoint: tensorflow_model_server
    command:
      - --port=8500
      - --rest_api_port=8501
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=60
      # Leave --enable_batching off. With it, one caller's request of a wrong shape can crash the
      # server or fail other callers' requests, and it adds no throughput for these models.
    # TF Serving asks for no password, so only this machine may reach it.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
    volumes:
      - ../saved_models:/models:ro
      - .:/config:ro
    restart: unless-stopped
