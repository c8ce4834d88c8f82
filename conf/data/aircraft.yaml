# @package _global_
# Built-in airframes on the turntable; docs/data.md has the keys.
defaults:
  - /python/data/aircraft
