# @package _global_
# Its keys are those of isarlab.models.classical.omp.Omp.
defaults:
  - /python/model/omp
