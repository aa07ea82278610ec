"""The routes of the HTTP API, and the shapes that they take and give."""
