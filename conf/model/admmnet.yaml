# @package _global_
# Its keys are those of isarlab.models.baselines.admmnet.AdmmNet.
defaults:
  - /python/model/admmnet
  - _self_

optimizer:
  lr: 0.01

training:
  loss: log
