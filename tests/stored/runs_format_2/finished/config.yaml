training:
  loss: relative
  steps: 6
  validate_every: 3
  measure_memory: false
optimizer:
  name: lbfgs
  history: 100
  tolerance: 1.0e-06
  scenes: 20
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
callbacks: {}
scheduler: {}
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
  name: adn
  stages: 2
  knots: 9
  rho: 0.2
  eta: 1.0
  threshold: 0.05
  level: 0.025
  oversample: 1
hardware:
  name: cpu
  workers: null
logger:
  name: csv
scale: small
