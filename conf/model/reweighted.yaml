# @package _global_
# Its keys are those of isarlab.models.classical.reweighted.ReweightedL1.
defaults:
  - /python/model/reweighted
