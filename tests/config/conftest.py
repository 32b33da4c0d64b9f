import pytest

from remotetrial.config import read_config
from remotetrial.errors import ConfigError


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Saves a config in the current, empty folder, and reads it."""
    monkeypatch.chdir(tmp_path)

    def read(content, *overrides, name="config.yml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_config(name, overrides)

    return read


@pytest.fixture
def refusal(read):
    """The message with which `read` refuses a config."""

    def refusal(*args, **kwargs):
        with pytest.raises(ConfigError) as caught:
            read(*args, **kwargs)
        return str(caught.value)

    return refusal
