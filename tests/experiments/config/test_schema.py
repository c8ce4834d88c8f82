import pytest

from isarlab.experiments.launch import compose_run_config
from isarlab.lightning import AdnDeqModule


def test_config_has_the_python_defaults():
    training, module = compose_run_config([])["training"], AdnDeqModule()
    assert (training["loss"], training["batch_size"]) == (
        module.loss_name,
        module.batching.batch_size,
    )
    # The default gradient has no damping, so the run leaves that key out.
    assert training["equilibrium"] | {"damping": 0.9} == vars(module.equilibrium)


@pytest.mark.parametrize(
    ("experiment", "steps"), [("adndeq_epochs", 250), ("adndeq_gradients", 160)]
)
def test_experiment_budget_does_not_depend_on_the_ratio(experiment, steps):
    assert (
        compose_run_config([f"experiment={experiment}", "data.ratio=0.25"])["training"]["steps"]
        == steps
    )
