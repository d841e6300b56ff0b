# MLflow on PostgreSQL, with its artifacts in an S3 bucket. Set its variables in .env, then:
#   docker compose --file cluster/mlflow/compose.yaml up --detach
# It has no authentication, so it listens on loopback. Run it on Ray's head node: only drivers
# connect to it.
services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow], interval: 5s}
  mlflow:
    build:
      dockerfile_inline: |
        FROM python:3.14-slim
        RUN pip install --no-cache-dir 'mlflow>=3.19,<4' 'psycopg[binary]' boto3
    restart: unless-stopped
    depends_on: {database: {condition: service_healthy}}
    ports: ["127.0.0.1:5000:5000"]
    command: [mlflow, server, --host=0.0.0.0]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://mlflow:${DATABASE_PASSWORD:?}@database/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: s3://${BUCKET:?}/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      AWS_ENDPOINT_URL: # for an S3-compatible store other than Amazon's
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
volumes:
  database:
