# The run validates, keeps and tests a moving average of the weights.
weight_averaging:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.98
