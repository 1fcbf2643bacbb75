#!/usr/bin/env bash
# Trains on every worker of a TPU that already exists. It never creates or deletes one.
#
#   tpu_run.sh setup --name=NAME --zone=ZONE [--copy=PATH ...]
#   tpu_run.sh train --name=NAME --zone=ZONE --workdir=gs://BUCKET/RUN -- --config=... [...]
#   tpu_run.sh stop  --name=NAME --zone=ZONE
#   tpu_run.sh fetch --workdir=gs://BUCKET/RUN --out=DIR [--scores_only]
#
# Training outlives the connection: run the same train command to watch it again.
#
#   --project=ID     default: gcloud's own
#   --copy=PATH      setup: also put this file or folder beside main.py on every worker
#   --extras=LIST    setup: the package's extras (default tpu)
#   --python=V       setup: the Python version of a new environment (default 3.12)
#   --workdir=DIR    a gs:// folder, or an absolute path that all workers share
#   --retries=N      train: restarts after a worker dies, and tries to reconnect (default 5)
#   --poll=SECONDS   train: the wait before each of those (default 30)
#   --scores_only    fetch: only scores.json and scores.csv
#   --dry_run        print the commands and run none
#
# Exit status: 0 done, 1 a mistake, 3 other training is running, 75 workers were lost, 130 stopped.
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

extras=tpu python=3.12 retries=5 poll=30 out='' scores_only='' copy=()
WORKER=weak_disentangle_worker.sh

worker() { tpus tpu-vm ssh "$name" "--worker=$1" "--command=$(quote bash "$WORKER" "${@:2}")"; }
send() { tpus tpu-vm scp "$1" "$name:$2" --worker=all; }

# Prints a line per worker, or fails if any is out of reach. gcloud has one exit status for them
# all, which cannot tell a mistake on one worker from the stop that it causes on the others.
statuses() {
  [[ $dry_run ]] || worker all status | tr -d '\r' | sed -n 's/.*worker-status: //p' | grep .
}
any() { grep -Eq "^($1)\$" <<<"$2"; }

make_scratch() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
}

setup() {
  local path now files=(-C "$ROOT" setup.py pyproject.toml README.md LICENSE main.py evaluate.py
    configs weak_disentangle)
  for path in ${copy[@]+"${copy[@]}"}; do
    [[ -e $path ]] || die "--copy: there is no file or folder '$path'."
    [[ $path == /* ]] || path=$PWD/$path
    files+=(-C "$(dirname "$path")" "./$(basename "$path")")
  done
  send "$LAUNCH/tpu_worker.sh" "$WORKER" || exit "$RETRY"
  now=$(statuses) || exit "$RETRY"
  if any 'running .*' "$now"; then
    say "$name is training, so its source is left as it is. Run 'tpu_run.sh stop' to change it."
    exit "$BUSY"
  fi
  make_scratch
  run tar -czhf "$scratch/source.tar.gz" --exclude=__pycache__ "${files[@]}"
  send "$scratch/source.tar.gz" weak_disentangle_source.tar.gz || exit "$RETRY"
  worker all setup "$extras" "$python" || die "Setup failed on $name: see the messages above."
}

# Follows training until it has ended on every worker, and leaves their statuses in `now`.
watch() {
  local misses=0
  while true; do
    worker all follow || sleep "$poll"
    if now=$(statuses); then
      any 'running .*' "$now" || return 0
      misses=0
    elif ((++misses > retries)); then
      say "Lost contact with $name. It may have been preempted."
      exit "$RETRY"
    fi
  done
}

train() {
  local job now attempt
  require_training
  require_workdir
  [[ $workdir == gs://* ]] ||
    say "warning: $workdir must be one folder that all workers share, and may go with the TPU."
  job=$(quote "${main[@]}" | cksum | tr ' ' -)
  if [[ $dry_run ]]; then
    worker all start "$job" "${main[@]}" && worker all follow
    return
  fi
  now=$(statuses) || { say "Cannot reach $name, or 'tpu_run.sh setup' has not run."; exit "$RETRY"; }
  if any 'running .*' "$now" && ! any "running $job" "$now"; then
    say "error: $name is training with other arguments. Wait for it, or run 'tpu_run.sh stop'."
    exit "$BUSY"
  fi
  trap 'say "Training goes on. Run this again to watch, or tpu_run.sh stop."; exit 130' INT TERM
  for ((attempt = 0; attempt <= retries; attempt++)); do
    if ((attempt)); then
      say "Workers ended with: ${now//$'\n'/, }. Resuming ($attempt of $retries)."
      sleep "$poll"
    fi
    if ! any 'running .*' "$now"; then
      worker all clear || exit "$RETRY"  # Or an old exit status could pass for this attempt's.
      worker all start "$job" "${main[@]}" || true  # A worker that did not start stays idle.
    fi
    watch
    ! any 'exit [12]' "$now" || die "Training failed, and would fail again: see the messages above."
    if any 'stopped|exit 130' "$now"; then
      say "Training was stopped. The same command resumes it."
      exit 130
    fi
    grep -vqx 'exit 0' <<<"$now" || return 0
  done
  say "Workers ended with: ${now//$'\n'/, }. Giving up; the same command resumes."
  exit "$RETRY"
}

require_workdir() {
  [[ $workdir == gs://?* || $workdir == /* ]] ||
    die "--workdir must be a gs:// folder or an absolute path on the workers, not '$workdir'."
}

fetch() {
  require workdir out
  require_workdir
  [[ $out == /* ]] || out=./$out
  if [[ $workdir != gs://* ]]; then
    require_tpu
    make_scratch
    worker 0 pack "$workdir" ${scores_only:+scores.json scores.csv}
    tpus tpu-vm scp "$name:weak_disentangle_results.tar.gz" "$scratch/run.tar.gz" --worker=0
    run mkdir -p "$out"
    run tar -xzf "$scratch/run.tar.gz" -C "$out"
    return
  fi
  require_program gcloud "Install the Google Cloud CLI, then run gcloud auth login."
  run mkdir -p "$out"
  if [[ $scores_only ]]; then
    run gcloud storage cp "${workdir%/}/scores.json" "${workdir%/}/scores.csv" "$out"
  else
    run gcloud storage rsync --recursive "$workdir" "$out"
  fi
}

action=${1:---help}
case $action in
  setup | train | stop | fetch) shift ;;
  -h | --help) usage; exit 0 ;;
  *) die "Unknown command '$action'. Valid: setup, train, stop, fetch." ;;
esac
parse scores_only "name zone project workdir out extras python retries poll" copy "$@"
require_counts retries poll
case $action in
  setup) require_tpu; setup ;;
  train) require_tpu; train ;;
  stop) require_tpu; worker all stop ;;
  fetch) fetch ;;
esac
