#!/usr/bin/env bash
# sbatch ray.sbatch study.yaml [overrides]     Submit it again to resume.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
head=$(hostname)
port=$((20000 + SLURM_JOB_ID % 10000))
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --memory=$((SLURM_MEM_PER_NODE * 700000)))

"${node[@]}" --head --port="$port" --include-dashboard=false &
until ray health-check --address="$head:$port" 2>/dev/null; do sleep 2; done
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" \
        "${node[@]}" --address="$head:$port" &
fi

# With exec, the signal before the time limit reaches the driver. SLURM ends the nodes with the job.
exec ratesweep run "$@" cluster.address="$head:$port"
