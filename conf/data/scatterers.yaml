# @package _global_
# Your scatterer lists under data.root; docs/data.md has the keys.
defaults:
  - /python/data/scatterers
