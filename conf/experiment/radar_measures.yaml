# @package _global_
# Detection, bias, sidelobes and contrast for the methods that need no training, and the shipped ones.
defaults:
  - common/sweep
  - _self_
  - override /variant: radar_measures

hydra:
  sweeper:
    params:
      model: rd,fista,reweighted,sl0,omp,sbl,adn,adndeq,priornet

data:
  snr_db: 10

test:
  radar_measures: true

training: {steps: 0}
