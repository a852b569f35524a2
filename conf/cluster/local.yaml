# Ray, started on this machine for the length of the run. No setting here changes a result.
workers: null       # trials that run at once; null is one for each core
block_seconds: 1.0  # how long a worker runs trials before it hands them in
block_trials: null  # the most trials in one block; null is no limit
