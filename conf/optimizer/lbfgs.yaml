# @package _global_
# Full-batch training, by isarlab.lightning.AdnModule.
defaults:
  - /python/optimizer/lbfgs
