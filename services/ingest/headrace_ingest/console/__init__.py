"""The web console: static files, and the few routes that only it needs."""
