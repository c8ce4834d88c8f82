import pytest
import torch

from isarlab import Aperture

PULSE_GAPS = (torch.arange(64) % 3 > 0).expand(48, 64)
FREQUENCY_GAPS = (torch.arange(48) % 3 > 0)[:, None].expand(48, 64)
MASKS = torch.stack([PULSE_GAPS, FREQUENCY_GAPS, PULSE_GAPS & FREQUENCY_GAPS])
ALIASED_AXES = [(2,), (1,), (1, 2)]


@pytest.mark.parametrize("item", range(3))
def test_groups_follow_the_gaps_alone_and_in_a_mixed_batch(item):
    batch, values = Aperture(MASKS, (48, 64), "frequency"), torch.rand(3, 48, 64)
    single, item_values = batch.select(torch.tensor([item])), values[item, None]
    assert batch.aliased_axes is None and single.aliased_axes == ALIASED_AXES[item]
    expected = item_values.mean(dim=ALIASED_AXES[item], keepdim=True)
    torch.testing.assert_close(single.make_alias_groups().compute_mean(item_values), expected)
    means = batch.make_alias_groups().compute_mean(values)
    torch.testing.assert_close(means[item, None], expected.expand(1, 48, 64))


def test_the_noise_floor_is_the_power_of_a_zero_filled_noise_image():
    aperture = Aperture(MASKS, (48, 64), "frequency")
    powers = aperture.adjoint(torch.randn(3, 48, 64, dtype=torch.complex64)).abs().square()
    floors = aperture.estimate_noise_floor(powers)
    torch.testing.assert_close(floors, aperture.ratio, atol=0, rtol=0.1)
