early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/complex_error_db
  patience: 3     # validations without an improvement
  min_delta: 0.0  # the minimum improvement, in dB
