import pytest

SERVICE = "com.example.test"
PROVIDER = "com.example.provider"


@pytest.fixture
def provider(appkinetics_broker):
    return appkinetics_broker.app(PROVIDER, provides=[SERVICE])


@pytest.fixture
def consumer(appkinetics_broker):
    return appkinetics_broker.app("com.example.consumer")
