# Multiplies the rate by optimizer.decay after each optimizer.decay_share of the steps.
name: step
_target_: isarlab.training.schedules.StepDecay
decay: ${optimizer.decay}
decay_share: ${optimizer.decay_share}
