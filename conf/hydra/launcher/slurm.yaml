# One Slurm job for each job of a sweep: python train.py -m hydra/launcher=slurm ...
# For hardware=ddp, set nodes, and tasks_per_node and gpus_per_node to hardware.processes.
defaults:
  - submitit_slurm
  - _self_

partition: null
timeout_min: 240
nodes: 1
tasks_per_node: 1
gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16
array_parallelism: 32
max_num_timeout: 3  # a job that runs out of time is requeued, and resumes from its checkpoint
