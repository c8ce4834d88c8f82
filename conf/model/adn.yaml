# @package _global_
# Its keys are those of isarlab.models.adn.Adn.
defaults:
  - /python/model/adn
  - _self_
  - override /optimizer: lbfgs

training:
  steps: 300
  validate_every: 100
