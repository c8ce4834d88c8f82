# @package _global_
# A short recipe for the default model, under every condition.
defaults:
  - override /data: mixed
  - override /model: priornet

data:
  ratio: [0.05, 1.0]
  snr_db: [-10, 40]
  # A pattern is drawn as often as it is listed.
  pattern: [azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth,
            azimuth, azimuth, gapped, gapped, block, range, range_gapped, both, both, both_gapped]
