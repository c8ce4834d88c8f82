# @package _global_
# Its keys are those of isarlab.models.baselines.dnadmmnet.DnAdmmNet.
defaults:
  - /python/model/dnadmmnet
  - _self_

training:
  steps: 600
  loss: log
  validate_every: 300
