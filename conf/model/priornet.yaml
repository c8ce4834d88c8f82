# @package _global_
# Its keys are those of isarlab.models.bayesian.priornet.PriorNet.
defaults:
  - /python/model/priornet
  - _self_
  - override /optimizer: muon

optimizer:
  lr: 0.002
  decay: 0.4

training:
  steps: 1500
  validate_every: 500
