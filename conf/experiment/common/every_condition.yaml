# @package _global_
# Scenes of every kind, under every ratio, SNR and pattern of gaps.
defaults:
  - override /data: mixed
  - override /optimizer: muon
  - override /scheduler: cosine

data:
  ratio: [0.07, 0.9]
  snr_db: [-5, 40]
  # A pattern is drawn as often as it is listed.
  pattern: [azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth,
            azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth, azimuth,
            periodic, periodic, gapped, gapped, block, ends, thinned,
            range, range_gapped, range_periodic, both, both_gapped, both_periodic]
