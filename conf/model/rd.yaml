# @package _global_
# Its keys are those of isarlab.models.classical.rd.RangeDoppler.
defaults:
  - /python/model/rd
