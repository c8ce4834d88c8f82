name: auto
workers: null  # processes that make samples; null is up to 8 beside a GPU, and else none
