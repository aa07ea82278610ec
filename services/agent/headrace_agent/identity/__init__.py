"""Who the agent is in a session: named agents, and the files and memory that make up their prompts."""
