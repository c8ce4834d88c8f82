"""Train and test a model: python train.py model=adndeq data.ratio=0.1"""

from isarlab.fast.threads import limit_spin_count

if __name__ == "__main__":
    limit_spin_count()  # It takes effect only before torch is imported.
    from isarlab.experiments.launch import main

    main()
