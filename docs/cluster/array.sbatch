#!/usr/bin/env bash
# sbatch array.sbatch study.yaml [overrides]     Submit it again to resume. Afterwards:
# ratesweep merge results/study.shard-*-of-10.zarr -o results/study.zarr
#SBATCH --array=1-10
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

# A fixed count, and not the array's size, so that `sbatch --array=3,7` runs just those two again.
exec ratesweep run "$@" shard="$SLURM_ARRAY_TASK_ID/10"
