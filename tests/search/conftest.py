import pytest

from tests.search.driving import explorer


@pytest.fixture
async def explore():
    """`explorer`, closed after the test."""
    made = []

    def make(*args, **kwargs):
        made.append(explorer(*args, **kwargs))
        return made[-1]

    yield make
    for each in made:
        await each.aclose()
