"""The agent service's part in what is deployed by events: running processors, and named agents."""
