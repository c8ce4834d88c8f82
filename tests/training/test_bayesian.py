import torch

from isarlab import Aperture, Batch
from isarlab.lightning import PriorNetModule


def test_priornet_trains_on_a_batch_whose_gaps_lie_on_different_axes():
    mask = (torch.arange(64) % 8 < 3).repeat(2, 16, 1)
    mask[0, 5:9] = False
    aperture, label = Aperture(mask, (16, 64), "frequency"), torch.randn(2, 16, 64) + 0j
    echo, module = aperture.forward(label), PriorNetModule({"name": "priornet", "width": 8})
    batched = module.compute_sample_losses(Batch(echo, aperture, label))
    items = torch.arange(2)[:, None]
    separate = [
        module.compute_sample_losses(Batch(echo[k], aperture.select(k), label[k])) for k in items
    ]
    torch.testing.assert_close(batched, torch.cat(separate), atol=0.02, rtol=0)
