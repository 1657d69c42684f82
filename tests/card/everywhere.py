"""A plugin that sends other tests' rows through the GPU: pytest -p card.everywhere."""

import pytest

from oddsmith.compute import device


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        with device.using("cuda"):
            return (yield)
    except (ModuleNotFoundError, pytest.fail.Exception) as error:
        # Inside pytest.warns, the failed import shows as a warning that never came.
        causes = error, error.__context__
        if all(getattr(cause, "name", None) != "polars" for cause in causes):
            raise
        pytest.skip("needs Polars, which the estimators do without")
