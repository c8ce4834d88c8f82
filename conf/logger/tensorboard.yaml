name: tensorboard
_target_: pytorch_lightning.loggers.TensorBoardLogger
version: ""  # a resumed run adds to the same curves
default_hp_metric: false
