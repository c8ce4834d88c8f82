# @package _global_
# Its keys are those of isarlab.models.baselines.adsrnet.AdSrNet.
defaults:
  - /python/model/adsrnet
  - _self_

optimizer:
  lr: 0.003

training:
  steps: 1200
  loss: log
  validate_every: 400
