# @package data
train_scenes: 1000
validation_scenes: 24
target:
  density: [0.04, 0.6]
  complex_amplitudes: true
  length_m: [15, 60]
  rotation_rad_s: [0.008, 0.024]
  spread_db: [2, 12]
  flicker: [0, 0.6]
  diffuse: [0, 0.25]
  defocus_rad: [0, 0.6]
  windowed_share: 0.5
  baseband_share: 0.5
