# @package _global_
# The last run for the shipped priornet weights: its network for structured gaps.
# Add weights= with the result of experiment=priornet_finish, model.gap_stages=6 and
# model.always_exact=true.
defaults:
  - override /data: mixed
  - override /model: priornet

seed: 3

data:
  ratio: [0.08, 0.53]
  snr_db: [-2, 32]
  turned_share: 0.15
  validation_scenes: 1
  # A pattern is drawn as often as it is listed.
  pattern: [periodic, periodic, periodic, periodic, periodic, periodic, gapped, gapped, gapped, gapped,
            block, block, ends, ends, thinned, azimuth, azimuth, azimuth]

optimizer:
  lr: 0.002
  decay: 0.5
  decay_share: 0.18

training:
  steps: 12000
  validate_every: 1000
