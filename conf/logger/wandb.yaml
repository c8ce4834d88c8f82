name: wandb
project: isarlab
entity: null
group: null     # null groups a sweep's jobs under its directory's name
tags: []        # added to the run's name, model and data
job_type: null  # null gives train, evaluate or extra_test
offline: false  # without credentials it logs offline anyway
