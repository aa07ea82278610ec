"""Tools from MCP servers. The SDK is slow to import, so only `section` loads unless one is listed."""
