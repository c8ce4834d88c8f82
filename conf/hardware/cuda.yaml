name: cuda
workers: null  # data loader processes; null is up to 8 with a GPU, and 0 without
