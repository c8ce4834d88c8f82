# @package _global_
# The four gradients, from one warm-up: each takes the last 60% of the steps.
# training.equilibrium.backward_momentum=null shows how the exact one fails without its safeguard.
defaults:
  - common/adndeq_protocol
  - _self_
  - override /variant: gradients
  - override /model: adndeq

hydra:
  sweeper:
    params:
      training.equilibrium.gradient: exact,damped,phantom,jacobian_free

training:
  equilibrium:
    denoiser_share: 0.1
    unrolled_share: 0.3
