# Airflow with Celery workers, Postgres, Redis and MLflow. docs/deployment.md shows how to write .env.
name: exploration

x-image: &image
  build: .
  image: ad-exploration:0.1.0
  pull_policy: never
  restart: unless-stopped

x-health: &health
  interval: 15s
  timeout: 30s
  retries: 5
  start_period: 90s

x-airflow-environment: &airflow-environment
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__DAGS_FOLDER: /opt/exploration/dags
  AIRFLOW__CORE__PLUGINS_FOLDER: /opt/exploration/plugins
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
  AIRFLOW__CORE__PARALLELISM: "128"
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?see docs/deployment.md}
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
  AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /state/passwords.json
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://exploration:${POSTGRES_PASSWORD:?see docs/deployment.md}@postgres/airflow
  AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
  AIRFLOW__API__PORT: "8080"
  AIRFLOW__API__SECRET_KEY: ${SECRET_KEY:?see docs/deployment.md}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?see docs/deployment.md}
  AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: "1"
  AIRFLOW__WORKERS__MAX_FAILED_HEARTBEATS: "30"
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/deployment.md}@redis:6379/0
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  # Longer than a task's timeout, or Redis would hand a slow task to a second worker.
  AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "86400"
  EXPLORATION_HOME: /state/home
  EXPLORATION_DATABASE_URL: postgresql://exploration:${POSTGRES_PASSWORD}@postgres/exploration
  EXPLORATION_HANDOFF_URL: /state/handoff
  EXPLORATION_MLFLOW_URL: http://127.0.0.1:5000
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_DISABLE_TELEMETRY: "true"

x-airflow: &airflow
  <<: *image
  environment: *airflow-environment
  volumes:
    - state:/state
    # Shared, so that the API server reads every task's log from disk.
    - logs:/opt/airflow/logs
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    mlflow: {condition: service_healthy}

services:
  postgres:
    image: postgres:17.6
    restart: unless-stopped
    command: >-
      postgres -c max_connections=300 -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=4GB
      -c shared_buffers=256MB -c work_mem=64MB -c max_locks_per_transaction=512 -c jit=off
    shm_size: 1gb
    environment:
      POSTGRES_USER: exploration
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *health
      # Over TCP, which the server does not open until its first set-up is done.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, exploration]

  redis:
    image: redis:7.2.11
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes:
      - redis:/data
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep PONG]

  mlflow:
    <<: *image
    entrypoint: []
    init: true
    command: mlflow server
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://exploration:${POSTGRES_PASSWORD}@postgres/mlflow
      MLFLOW_ARTIFACTS_DESTINATION: /state/artifacts
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_PORT: "5000"
      MLFLOW_WORKERS: "1"
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,localhost:5000,127.0.0.1:5000
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      MLFLOW_ENABLE_AI_GATEWAY: "false"
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
    volumes:
      - artifacts:/state/artifacts
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:5000/health"]

  migrate:
    <<: *airflow
    restart: "no"
    command:
      - bash
      - -c
      - >-
        airflow db migrate && umask 077 &&
        printf '{"admin": "%s"}' "$$AIRFLOW_PASSWORD" > /state/passwords.json
    environment:
      <<: *airflow-environment
      AIRFLOW_PASSWORD: ${AIRFLOW_PASSWORD:?see docs/deployment.md}
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: airflow api-server
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/api/v2/version"]

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  worker:
    <<: *airflow
    command: airflow celery worker --skip-serve-logs --pid /run/worker/pid
    # Emptied on a restart, so that a stale pid file cannot stop the worker.
    tmpfs: ["/run/worker:mode=1777"]
    environment:
      <<: *airflow-environment
      # The stop signal goes to Celery alone, which lets running tasks finish.
      DUMB_INIT_SETSID: "0"
    deploy:
      replicas: 2
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -d "celery@$$(hostname)"

configs:
  databases:
    content: |
      CREATE DATABASE airflow;
      CREATE DATABASE mlflow;

volumes:
  artifacts:
  logs:
  postgres:
  redis:
  state:
