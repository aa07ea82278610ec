# docker compose up --wait, then: docker compose exec ingest headrace chat
# Settings and keys go in .env. docs/deploy.md has the rest.
name: headrace

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: ${HEADRACE_EXTRAS:-}
  env_file:
    - path: .env
      required: false
  depends_on:
    redpanda-setup:
      condition: service_completed_successfully
  healthcheck:
    test:
      - CMD
      - python
      - -Sc
      - >-
        import http.client, os, sys;
        probe = http.client.HTTPConnection("127.0.0.1", int(os.environ["HEADRACE_HEALTH_PORT"]));
        probe.request("GET", "/readyz");
        sys.exit(probe.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 2m
  init: true
  read_only: true
  tmpfs: ["/tmp:exec,mode=1777,size=512m"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 45s
  logging: &logging
    driver: local

# These win over .env, which may describe `headrace up` on the host as well.
x-settings: &settings
  HEADRACE_BROKERS: redpanda:9092
  HEADRACE_SCHEMA_REGISTRY: http://redpanda:8081
  HEADRACE_PARTITIONS: ${HEADRACE_PARTITIONS:-12}
  HEADRACE_HOME: /data
  HEADRACE_HOST: 0.0.0.0
  HEADRACE_PORT: "8400"
  HEADRACE_SERVER_URL: ""
  HEADRACE_CONFIG: ""
  HEADRACE_WORKSPACE: ""
  HEADRACE_LOG_FILE: ""

x-config: &config
  type: bind
  source: ${HEADRACE_CONFIG_FOLDER:-./deploy/config}
  target: /app
  read_only: true

services:
  ingest:
    <<: *service
    command: [run, ingest]
    environment:
      <<: *settings
      # Without one, a random token is made and kept in /data/token.
      HEADRACE_TOKEN: ${HEADRACE_TOKEN:-}
    ports: ["127.0.0.1:${HEADRACE_PORT:-8400}:8400"]
    volumes: [*config, "ingest:/data"]

  agent:
    <<: *service
    command: [run, agent]
    environment:
      <<: *settings
      HEADRACE_MODEL: ${HEADRACE_MODEL:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      GEMINI_API_KEY: ${GEMINI_API_KEY:-}
    # Replicas share the workspaces in this volume, and each locks a store of its own there.
    volumes: [*config, "agent:/data"]

  reply:
    <<: *service
    command: [run, reply]
    environment: *settings
    volumes: [*config]

  acks:
    <<: *service
    command: [run, acks]
    environment: *settings
    volumes: [*config]

  rag:
    <<: *service
    profiles: [rag]
    command: [run, rag]
    environment:
      <<: *settings
      HEADRACE_KNOWLEDGE: /knowledge
    volumes:
      - *config
      - rag:/data
      - type: bind
        source: ${HEADRACE_KNOWLEDGE:-./knowledge}
        target: /knowledge
        read_only: true
        bind:
          create_host_path: false

  redpanda:
    image: &redpanda redpandadata/redpanda:v26.2.1
    command:
      - redpanda
      - start
      - --mode=dev-container
      # That mode would acknowledge writes that are not on disk. This flag and redpanda-setup undo it.
      - --unsafe-bypass-fsync=false
      - --smp=1
      - --memory=1G
      - --kafka-addr=internal://0.0.0.0:9092,external://0.0.0.0:19092
      - --advertise-kafka-addr=internal://redpanda:9092,external://127.0.0.1:19092
      - --schema-registry-addr=internal://0.0.0.0:8081,external://0.0.0.0:18081
      - --rpc-addr=redpanda:33145
      - --advertise-rpc-addr=redpanda:33145
    ports: ["127.0.0.1:19092:19092", "127.0.0.1:18081:18081"]
    volumes: ["redpanda:/var/lib/redpanda/data"]
    healthcheck:
      test: [CMD, rpk, cluster, health, --watch, --exit-when-healthy]
      interval: 5s
      timeout: 5s
      start_period: 2m
    restart: unless-stopped
    logging: *logging

  redpanda-setup:
    image: *redpanda
    depends_on:
      redpanda:
        condition: service_healthy
    environment:
      RPK_ADMIN_HOSTS: redpanda:9644
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        rpk cluster config set write_caching_default disabled
        rpk cluster config set auto_create_topics_enabled false
        rpk cluster config set enable_metrics_reporter false

  redpanda-console:
    image: redpandadata/console:v3.8.0
    depends_on:
      redpanda:
        condition: service_healthy
    environment:
      KAFKA_BROKERS: redpanda:9092
      SCHEMAREGISTRY_ENABLED: "true"
      SCHEMAREGISTRY_URLS: http://redpanda:8081
      REDPANDA_ADMINAPI_ENABLED: "true"
      REDPANDA_ADMINAPI_URLS: http://redpanda:9644
    ports: ["127.0.0.1:8080:8080"]
    restart: unless-stopped
    logging: *logging

volumes:
  agent:
  ingest:
  rag:
  redpanda:
