"""pytest loads this by itself, where the package is installed."""

from collections.abc import Iterator

import pytest

from .testing import Broker


@pytest.fixture
def appkinetics_broker(monkeypatch: pytest.MonkeyPatch) -> Iterator[Broker]:
    """A private broker. APPKINETICS_HOME names it, so the code under test and its commands reach no other."""
    with Broker() as broker:
        monkeypatch.setenv("APPKINETICS_HOME", broker.home)
        monkeypatch.delenv("APPKINETICS_APP", raising=False)
        yield broker
