# @package _global_
# The 2D-ADN paper's point scenes; docs/data.md has the keys.
defaults:
  - /python/data/points
