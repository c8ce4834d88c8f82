# @package _global_
# Its keys are those of isarlab.models.bayesian.sbl.Sbl.
defaults:
  - /python/model/sbl
