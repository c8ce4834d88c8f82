"""Complex images as input."""

import numpy as np

from isarlab import find_scatterers, reconstruct
from isarlab.data.build import build_data
from tests.scenes import AMPLITUDES, simulate_six_points


def test_a_formed_image_is_reproduced_listed_and_used_as_a_label(error_db):
    tapered = simulate_six_points(noise_level=0.3) * np.outer(np.hamming(64), np.hamming(128))
    centered = np.fft.ifftshift(np.pad(tapered, ((16, 16), (32, 32))))
    chip = np.fft.fftshift(np.fft.fft(np.fft.ifft(centered, axis=0)))
    result = reconstruct(chip, domain="image", model="rd")
    assert error_db(result.image, chip) < -80
    np.testing.assert_allclose(
        find_scatterers(result, 20)["level_db"], 20 * np.log10(AMPLITUDES[:6]), atol=0.5
    )
    np.save("chip.npy", chip)
    data = build_data("measured", path="chip.npy", domain="image")
    label = data.make_sample("test", 0).label[0].abs()
    assert error_db(label, abs(chip) / abs(chip).max()) < -80
