# @package _global_
# Its keys are those of isarlab.models.baselines.unet.UNet.
defaults:
  - /python/model/unet
  - _self_

optimizer:
  lr: 0.003

training:
  steps: 1500
  loss: log
  validate_every: 500
