# @package _global_
# An experiment that is a sweep, and ends with its report.
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${hydra.runtime.choices.experiment}_${unique:}
  callbacks:
    report:
      _target_: isarlab.experiments.launch.WriteReport
