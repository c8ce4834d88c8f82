import math

import pytest

from isarlab import errors


@pytest.mark.parametrize("value", [1, 5, 3.0, True, "3"])
def test_an_integer_must_be_an_int_within_its_bounds(value):
    for bound in (2, 4):
        errors.require_integer("count", bound, minimum=2, maximum=4)
    with pytest.raises(errors.InputError, match=f"count={value} .* an integer from 2 to 4"):
        errors.require_integer("count", value, minimum=2, maximum=4)


@pytest.mark.parametrize("value", [0, 1.5, math.nan, True, None])
def test_a_number_must_be_finite_and_within_its_bounds(value):
    errors.require_number("ratio", 0)
    errors.require_number("ratio", 1, maximum=1, exclude_minimum=True)
    with pytest.raises(errors.InputError, match=f"ratio={value} .* above 0 and at most 1"):
        errors.require_number("ratio", value, maximum=1, exclude_minimum=True)


@pytest.mark.parametrize("settings", [{"width": 0}, {"depth": 1}])
def test_an_invalid_setting_is_named_by_its_full_key(settings):
    def build_model(width=1):
        errors.require_integer("width", width)

    with pytest.raises(errors.InputError, match=rf"^model\.{next(iter(settings))}"):
        errors.construct_from_settings(build_model, "model", settings)


@pytest.mark.parametrize(
    ("error", "expected"),
    [(RuntimeError("CUDA out of memory"), MemoryError), (RuntimeError("other"), RuntimeError)],
)
def test_only_allocation_failures_are_translated(error, expected):
    with pytest.raises(expected), errors.translate_memory_errors():
        raise error
