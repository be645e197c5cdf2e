from tests.cli.conftest import model, recording  # noqa: F401
