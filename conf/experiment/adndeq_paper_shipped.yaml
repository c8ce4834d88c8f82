# @package _global_
# The shipped adndeq_paper weights: the paper's network and iteration, trained by our recipe.
defaults:
  - common/every_condition
  - _self_
  - override /model: adndeq

model:
  ratio_exponent: 0
  rho: 0.35
  coverage_exponent: 0.5
  clean_share: 0.005

data:
  validation_scenes: 3
  test_scenes: 1
  train_scenes: 400
  ratio: [0.07, 0.7]
  snr_db: [-5, 30]
  pattern: azimuth
  terrain_share: 0.04

optimizer:
  lr: 0.005

training:
  steps: 1400
  loss: picture
  batch_size: 3
  validate_every: 700
  equilibrium:
    denoiser_share: 0.02
    unrolled_share: 0.78
    shortest_solve: 6
    forward_steps: 30
    backward_steps: 8
    settling: 2.0
