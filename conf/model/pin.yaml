# @package _global_
# Its keys are those of isarlab.models.baselines.pin.Pin.
defaults:
  - /python/model/pin
  - _self_

optimizer:
  lr: 0.003

training:
  steps: 600
  validate_every: 300
