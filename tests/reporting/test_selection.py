"""Renaming and selecting methods by their labels."""

import pytest

from isarlab import InputError
from isarlab.reporting.selection import rename_methods, select_methods
from isarlab.reporting.sweep import read_sweep


@pytest.fixture
def groups(add_run, tmp_path):
    add_run("adn", stages=5)
    add_run("adn", stages=7)
    add_run("fista")
    return read_sweep(tmp_path)


def list_methods(groups):
    return [group.method for group in groups]


def test_either_side_of_a_rename_may_hold_equals_signs_and_commas(groups):
    renamed = rename_methods(groups, ["adn=Net", "adn stages=7=Ours (K=7, deep)", "fista=adn"])
    assert list_methods(renamed) == ["Net stages=5", "Ours (K=7, deep)", "adn"]
    selected = select_methods(renamed, ["fista", "Ours (K=7", "deep)"])
    assert list_methods(selected) == ["adn", "Ours (K=7, deep)"]


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ("sbl=Bayes", "OLD is one of adn stages=5, adn stages=7, fista"),
        ("fista", "expected OLD=NEW"),
        ("fista=", "one line of text"),
        ("fista=adn stages=5", "2 methods the label adn stages=5"),
    ],
)
def test_an_invalid_rename_is_rejected(groups, rename, message):
    with pytest.raises(InputError, match=message):
        rename_methods(groups, [rename])
