import os

import pytest

from isarlab.fast.threads import limit_spin_count


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, "30000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None), ({"GOMP_SPINCOUNT": "5"}, "5")],
)
def test_the_spin_count_is_limited_unless_the_user_has_set_a_policy(
    environment, expected, monkeypatch
):
    monkeypatch.setattr(os, "environ", dict(environment))
    limit_spin_count()
    assert os.environ.get("GOMP_SPINCOUNT") == expected
