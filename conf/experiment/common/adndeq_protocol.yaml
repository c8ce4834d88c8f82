# @package _global_
# The ADnDEQ paper's protocol: train on simulated aircraft at 20 dB, and test on Yak-42.
defaults:
  - sweep
  - _self_
  - override /variant: adndeq

data:
  ratio: 0.1
  snr_db: 20

test:
  recording: yak42
