"""What is deployed by appending an event. Ingest checks it, and the agent service runs it."""
