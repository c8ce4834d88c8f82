# @package _global_
# Its keys are those of isarlab.models.classical.sl0.Sl0.
defaults:
  - /python/model/sl0
