# @package _global_
# ADnDEQ, Figure 9: quality against epochs, at 10%.
defaults:
  - common/adndeq_protocol
  - _self_
  - override /variant: epochs
  - override /model: adndeq

hydra:
  sweeper:
    params:
      model: pin,adsrnet,dnadmmnet,adndeq
