# @package _global_
# Its keys are those of isarlab.models.adn.UntrainedAdn.
defaults:
  - /python/model/adn_untrained
