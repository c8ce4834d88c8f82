# @package _global_
# Its keys are those of isarlab.models.classical.iaa.Iaa.
defaults:
  - /python/model/iaa
