# Build headrace:local first; see README.md.
ARG BASE=headrace:local
FROM ${BASE}
COPY bot /app
ENV HEADRACE_KNOWLEDGE=/app/knowledge
