from tests.system.conftest import headrace, model  # noqa: F401
