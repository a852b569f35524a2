# Where the trials run. No setting here changes a result.
address: null       # null starts Ray on this machine for the run; else auto, or HEAD:6379
node_memory: null   # of the largest node that an autoscaler may add, such as 256GB
workers: null       # trials that run at once; null is one for each core
block_seconds: 1.0  # how long a worker runs trials before it hands them in
block_trials: null  # the most trials in one block; null is no limit
