# wandb sweep scripts/wandb_sweep.yaml, then the `wandb agent` line that it prints.
project: isarlab
program: train.py
method: bayes
run_cap: 30
metric:
  name: val/complex_error_db
  goal: minimize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.001
    max: 0.01
  model.rho:
    values: [0.4, 0.8, 1.6]
  training.equilibrium.settling:
    values: [1, 2, 3]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - model=adndeq
  - logger=wandb
  - ${args_no_hyphens}
