#!/usr/bin/env bash
# Submits a sweep to a Slurm cluster, with one task per GPU. The job saves before its time limit
# and goes back in the queue, as it does after a preemption or a dead task.
#
#   slurm.sh --workdir=DIR [--nodes=2 --gpus_per_node=4] -- --config=... [...]
#
#   --workdir=DIR       a folder that every node can reach, or a gs:// folder
#   --nodes=N           default 1
#   --gpus_per_node=N   default 1
#   --cpus_per_gpu=N    default 4
#   --time=LIMIT        of each stint, as sbatch reads it (default 12:00:00)
#   --python=PATH       a Python with this package installed (default: python on the PATH)
#   --requeues=N        how many times the job may put itself back in the queue (default 20)
#   --sbatch=FLAG       one more flag for sbatch, as in --sbatch=--partition=gpu; may be repeated
#   --dry_run           print the command and submit nothing
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

nodes=1 gpus_per_node=1 cpus_per_gpu=4 time=12:00:00 python=python requeues=20 sbatch=()
parse "" "workdir nodes gpus_per_node cpus_per_gpu time python requeues" sbatch "$@"
require_training
require_counts nodes gpus_per_node cpus_per_gpu requeues
((nodes && gpus_per_node && cpus_per_gpu)) ||
  die "--nodes, --gpus_per_node and --cpus_per_gpu must each be at least 1."
require_program sbatch "Run this on the cluster's login node."
require_program "$python" "Activate your environment, or give --python."
python=$(command -v "$python" || printf %s "$python")

# JAX gives each task the GPU with its number on the node, so every task must see all of them:
# hence --gpus-per-node, and not --gpus-per-task.
run sbatch --job-name=weak-disentangle "--nodes=$nodes" "--ntasks-per-node=$gpus_per_node" \
  "--gpus-per-node=$gpus_per_node" "--cpus-per-task=$cpus_per_gpu" "--time=$time" \
  --signal=TERM@120 --requeue --open-mode=append ${sbatch[@]+"${sbatch[@]}"} \
  "$LAUNCH/slurm_job.sh" "$requeues" "$python" -u "$ROOT/main.py" "${main[@]}"
