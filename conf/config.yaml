# Entries under /python hold the defaults of the Python classes, whose docstrings explain each key.
# `python train.py model=adn --cfg job` prints every setting of a run.
defaults:
  - python/base
  - _self_
  - optimizer: adam
  - scheduler: step
  - data: aircraft
  - model: adndeq
  - hardware: auto
  - logger: csv
  - callbacks: null
  - scale: small
  - optional variant: null
  - experiment: null
  # An experiment names its `variant`, and so gives some jobs of its sweep other settings.
  - optional variant/scale: ${variant}/${scale}
  - optional variant/model: ${variant}/${model}
  - optional variant/model_and_scale: ${variant}/${model}_${scale}

name: null        # the run's label in tables, figures, directories and W&B
seed: 0
autofocus: false  # how testing estimates the pulses' phases: true, pga, entropy or alternating
weights: null     # start from this weights file, or from a shipped model of this name
plugins: []       # Python files or modules that register models, denoisers, losses or metrics
stale: refuse     # a run in this directory from other code or files: refuse, redo or keep

test:
  align: false           # ignore a constant phase and a Doppler shift even without phase errors
  radar_measures: false  # detection rates, amplitude bias, sidelobes and contrast
  stages: false          # adn's images, errors and shrinkage stage by stage, in stages.png
  samples: [0, 1, 2, 3]  # the test samples whose images are kept for the report
  cost_samples: 0        # the test samples on which FLOPs and latency are measured
  recording: null        # also test the model on this complete recording: a file, or yak42
  masks: 5               # drawn for that recording
  grid: {}               # and under each combination of these, as in +test.grid.data.ratio=[0.5,0.1]

training:
  steps: 500             # the whole budget, in optimizer steps; 0 only tests
  validate_every: 250    # steps between validations, and between checkpoints
  measure_memory: false  # log each step's peak tensor memory

trainer: {}  # arguments of pl.Trainer; docs/training.md lists the few that are refused
callbacks: {}

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${run_label:}_${unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${unique:}
    subdir: ${job_folder:}
  # Hydra would write it before the directory is known to be this run's. status.json has the overrides.
  output_subdir: null
  job:
    name: train
    chdir: false
