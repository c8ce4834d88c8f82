# @package _global_
# Its keys are those of isarlab.models.adndeq.AdnDeq.
defaults:
  - /python/model/adndeq
  - _self_
  - override /optimizer: muon

optimizer:
  lr: 0.003

training:
  steps: 400
  validate_every: 210
