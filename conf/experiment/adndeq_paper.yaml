# @package _global_
# The ADnDEQ paper's recipe and scale. Add data=shapenet data.root=... for its shapes.
# The paper leaves the initialization, ρ, η, the echo's unit and the batch statistics open.
defaults:
  - override /model: adndeq
  - override /optimizer: adam

model:
  ratio_exponent: 0
  noise_exponent: 0
  rho: 0.1
  eta: 1.0
  denoiser_settings: {initialization: tied, starting_gain: 2, norm_weight: 1}
  momentum: null
  precision: float32
  skip_empty_cells: false

data:
  ratio: 0.1
  snr_db: 20
  train_scenes: 1080
  validation_scenes: 120

optimizer:
  lr: 0.001
  beta2: 0.999
  decay: 0.5
  decay_share: 0.5  # every 10 epochs
  clip_norm: null

training:
  steps: 21600  # 20 epochs
  batch_size: 1
  loss: mse
  validate_every: 1080
  strip_cells: 0
  equilibrium:
    denoiser_share: 0
    unrolled_share: 0
    forward_steps: 50
    backward_steps: 50
    backward_tolerance: 0.01
    gradient: exact
    backward_momentum: null
    settling: 0
    update_statistics: false
