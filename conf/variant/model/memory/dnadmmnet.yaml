# @package _global_
model: {stages: "${training.equilibrium.forward_steps}"}
