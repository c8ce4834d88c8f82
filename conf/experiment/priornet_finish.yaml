# @package _global_
# The fourth run for the shipped priornet weights: its last stage for few pulses, on random masks.
# Add weights= with the result of experiment=priornet_shipped, and model.finish=true.
defaults:
  - priornet_shipped
  - _self_

seed: 4

data:
  ratio: [0.05, 1.0]
  pattern: [azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, range, both]
  validation_scenes: 4

optimizer:
  lr: 0.0012
  decay_share: 0.17

training:
  loss: picture
  steps: 8000
  strip_cells: 24
  validate_every: 1000
