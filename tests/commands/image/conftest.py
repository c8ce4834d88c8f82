import pytest


@pytest.fixture
def example(cli):
    cli("simulate", "-o", "echo.mat", "--size", "96x128", "--ratio", 0.6)
    return "echo.mat"
