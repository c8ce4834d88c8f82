# Training ends after `minutes` of processor time, and the schedule and phases are fractions of it.
# Give training.steps a value that will not be reached.
processor_time:
  _target_: isarlab.training.processor_time.ProcessorTime
  minutes: 20
