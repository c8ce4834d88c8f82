import copy
import inspect
import pickle

import pytest
from torch import nn

from isarlab import InputError, build_model, register_model
from isarlab.models.adn import Adn, UntrainedAdn
from isarlab.models.registry import MODELS


@pytest.fixture
def model_class(monkeypatch):
    """An unregistered model that keeps none of its settings as attributes."""
    monkeypatch.setattr(MODELS, "entries", dict(MODELS.entries))

    class Custom(nn.Module):
        def __init__(self, width=2, depth=1):
            super(Custom, self).__init__()  # noqa: UP008 (this form must work too)
            self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))

    return Custom


def test_registration_keeps_the_class_and_the_constructor(model_class):
    initializer, signature = model_class.__init__, inspect.signature(model_class)
    assert register_model("custom")(model_class) is model_class
    assert model_class.__init__ is initializer
    assert inspect.signature(model_class) == signature


def test_an_instance_records_the_constructor_arguments(model_class):
    register_model("custom")(model_class)
    expected = {"name": "custom", "width": 3, "depth": 1}
    for model in (model_class(3), model_class(width=3), build_model("custom", width=3)):
        assert model.built_from == expected


def test_a_copy_keeps_the_settings():
    model = Adn(stages=2)
    for duplicate in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert duplicate.built_from == model.built_from
        assert duplicate.built_from["stages"] == 2


def test_a_subclass_does_not_inherit_the_registration():
    class Unregistered(Adn):
        def __init__(self, size=2):
            super().__init__(stages=size)

    assert not hasattr(Unregistered(3), "built_from")
    assert list(inspect.signature(Unregistered).parameters) == ["size"]
    assert UntrainedAdn().built_from["name"] == "adn_untrained"
    assert "knots" not in UntrainedAdn().built_from


@pytest.mark.parametrize("name", ["default", "adn"])
def test_a_name_cannot_be_registered_twice(name, model_class):
    with pytest.raises(InputError, match=name):
        register_model(name)(model_class)
