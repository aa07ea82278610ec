"""The files that shape a prompt: SOUL.md, IDENTITY.md, USER.md, HEARTBEAT.md and skills."""
