# The run keeps and tests the weights that validated best, and not the last ones.
best_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val/complex_error_db
  filename: best
  enable_version_counter: false
