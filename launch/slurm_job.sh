#!/usr/bin/env bash
# The batch job that slurm.sh submits:  slurm_job.sh REQUEUES COMMAND...
# Slurm runs a copy of this file from its own folder, so it depends on no other.
set -uo pipefail

if (($# < 2)) || [[ ! ${SLURM_JOB_ID:-} ]]; then
  echo "error: sbatch runs this script. Use slurm.sh." >&2
  exit 1
fi
requeues=$1
shift

# The warning before the time limit reaches only the tasks. scancel and preemption reach this shell
# too: it then waits for the tasks to save, and leaves any requeueing to Slurm.
cancelled=''
trap 'cancelled=1' TERM

# When one task dies the rest must live to save, whatever the site's defaults for these two.
srun --kill-on-bad-exit=0 --wait=0 --label "--cpus-per-task=${SLURM_CPUS_PER_TASK:-1}" "$@"
code=$?

case $code in
  0 | 1 | 2 | 126 | 127 | 130) exit "$code" ;;  # Done, or a mistake that would only repeat.
esac
[[ ! $cancelled ]] || exit "$code"
if ((${SLURM_RESTART_COUNT:-0} < requeues)); then
  echo "Training stopped with status $code. Going back in the queue." >&2
  scontrol requeue "$SLURM_JOB_ID" && exit "$code"
fi
echo "Training stopped with status $code and was not requeued. Submit it again to resume." >&2
exit "$code"
