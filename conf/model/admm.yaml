# @package _global_
# Its keys are those of isarlab.models.classical.admm.Admm.
defaults:
  - /python/model/admm
