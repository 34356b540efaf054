import pytest

from tests.integration import processes


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "integration" and item.path.name.startswith("test_"):
            item.add_marker("integration")


@pytest.fixture(scope="session")
def image_python():
    """Python 3.10 with this checkout's package installed, and no pyspark."""
    python = processes.get_python("image")
    processes.run(
        [python, "-m", "pip", "install", "-q", "--force-reinstall", "--no-deps", processes.ROOT]
    )
    return python
