"""The error of 2D-ADN after each stage, and of ADMM after each step, for `test.stages`."""

import torch

from isarlab.analysis.image_quality import compute_image_scores
from isarlab.data.samples import Batch
from isarlab.io.files import write_atomically, write_json
from isarlab.io.runs import RunDirectory
from isarlab.models.adn import Adn
from isarlab.models.classical.admm import Admm
from isarlab.reporting.stage_figure import draw_stage_figure
from isarlab.training.alignment import align_image
from isarlab.training.scoring import ScoringModule

_ADMM_STEP_COUNTS = (1, 2, 3, 4, 6, 8, 12, 20, 40, 80)
# The best values on the validation scenes of the `adn_admm` experiment.
_ADMM_THRESHOLD = 0.1
_ADMM_RHO = 0.4


@torch.no_grad()
def write_stage_errors(module: ScoringModule, batch: Batch, directory: RunDirectory) -> None:
    """Write stages.json and stages.png for the first sample of `batch`.

    `module.model` must be an Adn, and is moved to the CPU. The errors are NRMSE, under the module's
    autofocus and scoring.
    """
    model = module.model.cpu()
    assert isinstance(model, Adn)
    batch, scoring = module.focus_batch(batch), module.scoring
    echo, operator, label = batch.echo, batch.operator, batch.label

    def compute_nrmse(image: torch.Tensor) -> float:
        return float(compute_image_scores(align_image(image, label, scoring), label)["nrmse"][0])

    images = list(model.train()(echo, operator).stages)
    solvers = {
        steps: Admm(_ADMM_THRESHOLD, _ADMM_RHO, max_steps=steps, fineness=1)
        for steps in _ADMM_STEP_COUNTS
    }
    errors = {
        "2D-ADN": {stage: compute_nrmse(image) for stage, image in enumerate(images, start=1)},
        "2D-ADMM": {
            steps: compute_nrmse(admm(echo, operator).image) for steps, admm in solvers.items()
        },
    }
    write_json(directory.path / "stages.json", errors)
    figure = draw_stage_figure(
        [align_image(image, label, scoring)[0].numpy() for image in images],
        label[0].numpy(),
        errors,
        model.heights.numpy(),
    )
    with write_atomically(directory.path / "stages.png") as temporary_path:
        figure.savefig(temporary_path, dpi=100)
