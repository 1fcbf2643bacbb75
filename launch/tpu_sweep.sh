#!/usr/bin/env bash
# A sweep from start to end: creates a TPU, sets it up, trains, replaces it whenever it is
# preempted, fetches the results and deletes it.
#
#   tpu_sweep.sh --name=NAME --zone=ZONE --type=v5litepod-16 [--queued] [--spot] \
#       --workdir=gs://BUCKET/RUN --out=DIR -- --config=... [...]
#
#   --preemptions=N  how many times to start over on a lost TPU (default 20)
#   --adopt          carry on with a TPU of this name that already exists, and delete it too
#   --keep           leave the TPU, and its bill, running at the end
#   --dry_run        print the commands and run none
#
# It passes --project, --version, --valid_for and --poll to tpu_provision.sh, and --project, --copy,
# --extras, --python, --retries, --poll and --scores_only to tpu_run.sh. See their --help.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

type='' version='' queued='' spot='' valid_for='' poll=30 preemptions=20 adopt='' keep=''
extras='' python='' retries=5 out='' scores_only='' copy=()
parse "queued spot adopt keep scores_only" \
  "name zone project type version valid_for poll preemptions workdir out extras python retries" \
  copy "$@"
require_tpu
require type out
require_counts poll preemptions retries
require_training
[[ $workdir == gs://?* ]] || die "--workdir must be a gs:// folder, since the TPU's disk is deleted."

both=("--name=$name" "${place[@]}" "--poll=$poll" ${dry_run:+--dry_run})
provision() {
  "$BASH" "$LAUNCH/tpu_provision.sh" "$@" "${both[@]}" "--type=$type" ${queued:+--queued} \
    ${spot:+--spot} ${version:+"--version=$version"} ${valid_for:+"--valid_for=$valid_for"}
}
on_tpu() {
  "$BASH" "$LAUNCH/tpu_run.sh" "$@" "${both[@]}" "--workdir=$workdir" "--out=$out" \
    "--retries=$retries" ${scores_only:+--scores_only} ${extras:+"--extras=$extras"} \
    ${python:+"--python=$python"} ${copy[@]+"${copy[@]/#/--copy=}"} -- "${training[@]}"
}
is_up() { [[ $(provision state) =~ ^(READY|ACTIVE)$ ]]; }

leave() {
  say "$name is left as it is, and is billed while it exists. Carry on with --adopt, or run:"
  say "  $(quote "$LAUNCH/tpu_provision.sh" delete "--name=$name" "${place[@]}" ${queued:+--queued})"
}

# One TPU's life. Returns tpu_run.sh's status, with RETRY for whatever a preemption explains.
attempt() {
  local code=0
  if ! provision create; then
    ((round == 0)) || return "$RETRY"  # Capacity that was there may come back.
    [[ ! $adopt ]] || return "$BUSY"   # An adopted TPU that was never used is not ours to delete.
    return 1
  fi
  on_tpu setup || code=$?
  if ((code == 0 || code == BUSY)); then
    on_tpu train
  elif ((code == 1)) && ! is_up; then
    return "$RETRY"
  else
    return "$code"
  fi
}

# Find mistakes before anything is billed.
provision create --dry_run >/dev/null
on_tpu setup --dry_run >/dev/null
! lacks_ssh_key "$type" || die "$ADD_SSH_KEY"
run mkdir -p -- "$out"
if [[ ! $dry_run && ! $adopt ]]; then
  now=$(provision state)
  [[ $now == ABSENT ]] ||
    die "$name already exists. Choose another name, or give --adopt to use it and then delete it."
fi

trap 'leave; exit 130' INT TERM
for ((round = 0; ; round++)); do
  code=0
  attempt || code=$?
  ((code == RETRY && round < preemptions)) || break
  say "Starting over on $name ($((round + 1)) of $preemptions)."
  sleep "$poll"
done

# Other training may hold the TPU, and whoever stopped this one means to carry on.
if [[ $keep ]] || ((code == BUSY || code == 130)); then
  leave
elif ! provision delete; then
  leave
  ((code)) || code=1
fi
((code == 0)) || exit "$code"
on_tpu fetch
