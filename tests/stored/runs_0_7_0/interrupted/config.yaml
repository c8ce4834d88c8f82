training:
  loss: log
  batch_size: 3
  strip_cells: 16
  equilibrium:
    denoiser_share: 0.05
    unrolled_share: 0.45
    unrolled_stages: 4
    settling: 3.0
    forward_steps: 6
    backward_steps: 12
    backward_tolerance: 0.05
    gradient: exact
    update_statistics: false
    shortest_solve: null
    backward_momentum: 0.3
    radius_every: 50
  steps: 8
  validate_every: 2
  measure_memory: false
optimizer:
  clip_norm: 1.0
  name: muon
  _target_: isarlab.training.optimizers.Muon
  lr: 0.003
  beta2: 0.99
seed: 0
autofocus: false
weights: null
plugins: []
stale: refuse
test:
  radar_measures: false
  stages: false
  samples:
  - 0
  - 1
  - 2
  - 3
  recording: null
  grid: {}
trainer: {}
callbacks:
  weight_averaging:
    _target_: pytorch_lightning.callbacks.EMAWeightAveraging
    decay: 0.98
scheduler:
  name: cosine
  _target_: isarlab.training.schedules.Cosine
  final: 0.01
data:
  name: aircraft
  _target_: isarlab.data.aircraft.AircraftDataModule
  ratio: 0.25
  snr_db: 20
  pattern: azimuth
  mask: null
  phase_error: 0
  oversample: 1
  one_mask: false
  train_scenes: 4
  validation_scenes: 2
  test_scenes: 2
  seed: 0
  size: 16
  target:
    density: 0.07
    complex_amplitudes: false
    length_m:
    - 20
    - 60
    heading_deg:
    - 0
    - 360
    elevation_deg: 30
    attitude_deg: 5
    rotation_rad_s: 0.02
    spread_db: 0
    flicker: 0
    diffuse: 0
    defocus_rad: 0
    windowed_share: 0
    baseband_share: 0
    speckled_share: 0
  radar:
    carrier_hz: 9000000000.0
    bandwidth_hz: 400000000.0
    prf_hz: 100.0
    pulse_width_s: 2.56e-05
    distance_m: 5000.0
model:
  name: adndeq
  denoiser: dncnn
  width: 4
  depth: 3
  denoiser_settings: null
  rho: 0.8
  eta: 1.4
  ratio_exponent: 0.5
  noise_exponent: 0.25
  solver: anderson
  memory: 5
  tolerance: 0.01
  max_steps: 6
  momentum: 0.3
  warm_start: false
  oversample: 1
  clean_share: 0
  precision: float32
  skip_empty_cells: true
hardware:
  name: cpu
  workers: null
logger:
  name: csv
scale: small
