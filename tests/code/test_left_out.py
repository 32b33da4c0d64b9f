"""The notice about data that is not copied."""

import pytest

from remotetrial.code.left_out import data_notice


@pytest.mark.parametrize(
    ("setup", "is_named"),
    [
        ("ln -sfn /sets/birds data", False),
        ("conda activate ml && ln -s -f $SETS/birds './data'  # shared\ntrue", False),
        (None, True),
        ("ln -s data other", True),
        ("ln -s /sets/birds data2", True),
        ("ln -st elsewhere data", True),
        ("# once; ln -s /sets/birds data", True),
        ("cd sub; ln -s /sets/birds data", True),
    ],
)
def test_a_path_that_setup_links_is_not_named(tmp_path, setup, is_named):
    (tmp_path / "data").mkdir()
    notice = data_notice(tmp_path, {"data": ".gitignore"}, [".gitignore", ".own"], setup)
    assert bool(notice) == is_named
