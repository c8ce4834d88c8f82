name: ddp
workers: null  # data loader processes; null is up to 8 with a GPU, and 0 without
processes: null  # on each machine; null is one per GPU, or two without a GPU
nodes: 1         # more than one needs Slurm or torchrun to start the processes
