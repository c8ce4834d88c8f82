# @package _global_
# The first run for the shipped adndeq weights: the paper's network on the image's modulus.
defaults:
  - common/every_condition
  - _self_
  - override /model: adndeq

model:
  denoiser_settings: {reads: modulus}
  # The denoiser then receives the same interference at every ratio.
  ratio_exponent: 1
  rho: 1.2
  clean_share: 0.005
  warm_start: true

data:
  validation_scenes: 8
  snr_db: [-8, 35]
  # In its 11×11 pixels the DnCNN cannot distinguish terrain from noise, and would pass both.
  terrain_share: 0.04

optimizer:
  lr: 0.004

training:
  steps: 4800
  loss: picture
  batch_size: 4
  validate_every: 800
  equilibrium:
    denoiser_share: 0.01
    unrolled_share: 0.44
    shortest_solve: 4
    forward_steps: 30
    backward_steps: 8
    settling: 2.0
