name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kafka:
    name: Everything, on Apache Kafka
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - uses: mamba-org/setup-micromamba@v2
      - name: Install system packages
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap kcat
          # Ubuntu otherwise denies bubblewrap its user namespace.
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  redpanda:
    name: The tests again, on Redpanda through testcontainers
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq kcat
      - run: make test
        env:
          HEADRACE_TEST_REDPANDA: "1"

  compose:
    name: Compose, with three agents
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker compose up --wait --scale agent=3
      - name: Get a reply, and decode it with rpk
        run: |
          docker compose exec -T ingest headrace send /demo Hello | grep "demo model"
          docker compose exec -T ingest headrace doctor
          docker compose exec -T redpanda rpk topic consume headrace.inbox --offset :end \
            --use-schema-registry=value | grep message.received
          docker compose exec -T redpanda rpk cluster config get write_caching_default | grep disabled
      - name: Build the example's image
        run: docker build --build-arg BASE=headrace-agent examples/support-bot
      - if: failure()
        run: docker compose logs

  kubernetes:
    name: The manifests, on kind
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Deploy, and get a reply
        run: |
          docker build -f deploy/Dockerfile -t headrace:local .
          kind create cluster
          kind load docker-image headrace:local
          kubectl apply -k deploy/k8s
          kubectl -n headrace create secret generic headrace-token --from-literal=token="$(openssl rand -hex 24)"
          kubectl -n headrace rollout status --timeout=10m statefulset/agent deployment/ingest
          kubectl -n headrace exec deployment/ingest -- headrace send /demo Hello | grep "demo model"
      - if: failure()
        run: kubectl -n headrace describe pods
