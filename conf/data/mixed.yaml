# Aircraft, ships, satellites, loose points and terrain, all in clutter.
defaults:
  - /python/data/mixed
  - common/varied
  - _self_

target:
  speckled_share: 0.5
