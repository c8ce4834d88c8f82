# @package _global_
# Its keys are those of isarlab.models.classical.fista.Fista.
defaults:
  - /python/model/fista
