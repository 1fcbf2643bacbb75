#!/usr/bin/env bash
# What each TPU worker runs. tpu_run.sh copies it over and calls it; it knows nothing of gcloud.
#
#   setup EXTRAS PYTHON       unpack the source and install it in a virtual environment
#   clear                     forget how the last training ended
#   start JOB ARGUMENT...     start main.py apart from this connection, unless it is running
#   follow                    print the log until training ends
#   status                    print "worker-status: running JOB", or idle, stopped, lost or "exit N"
#   stop                      ask training to save and stop, and wait for it
#   pack FOLDER [FILE...]     put a run folder's files in an archive, to be fetched
set -euo pipefail

base=$HOME/weak_disentangle_worker

# Training holds the lock for as long as it lives, so this is right after a kill or a reboot too.
is_running() { ! flock --shared --nonblock "$base/lock" true; }

setup() {
  cd "$base"
  rm -rf source
  mkdir source
  tar -xzf "$HOME/weak_disentangle_source.tar.gz" -C source
  # The system's Python is too old for JAX, and uv fetches a newer one.
  [[ -x uv/bin/uv ]] || python3 -m pip install --quiet --upgrade --target uv uv
  [[ -x venv/bin/python ]] || uv/bin/uv venv --quiet --python "$2" venv
  uv/bin/uv pip install --quiet --python venv/bin/python --editable "./source[$1]"
}

start() {
  exec 9>>"$base/lock"
  flock --wait 2 9 || return 0  # gcloud repeats a command whose connection failed.
  cd "$base"
  rm -f pid exit stopped
  echo "$1" >job
  shift
  [[ ! -f log ]] || cat log >>earlier.log
  : >log
  nohup setsid bash "$script" supervise "$@" </dev/null >>log 2>&1 &
}

supervise() {
  local code=0
  (cd "$base/source" && exec "$base/venv/bin/python" -u main.py "$@") &
  echo $! >"$base/pid"
  wait $! || code=$?
  echo "$code" >"$base/exit"
}

follow() {
  [[ -f $base/log ]] || return 0
  flock --shared "$base/lock" true >/dev/null 2>&1 &
  tail --lines=100 --follow --sleep-interval=0.2 --pid=$! "$base/log"
}

status() {
  local now=idle
  if is_running; then
    now="running $(cat "$base/job")"
  elif [[ -f $base/stopped ]]; then
    now=stopped
  elif [[ -f $base/exit ]]; then
    now="exit $(cat "$base/exit")"
  elif [[ -f $base/job ]]; then
    now=lost
  fi
  echo "worker-status: $now"
}

stop() {
  touch "$base/stopped"
  while is_running && [[ ! -s $base/pid ]]; do sleep 0.1; done
  if is_running; then kill -TERM "$(cat "$base/pid")" || true; fi
  flock --shared --wait 120 "$base/lock" true
}

pack() {
  local folder=$1
  shift
  tar -czf "$HOME/weak_disentangle_results.tar.gz" -C "$folder" "${@:-.}"
}

script=$(realpath "$0")
mkdir -p "$base"
action=${1:-}
shift || true
# Each branch exits, since a later setup may overwrite this file while bash still reads it.
case $action in
  setup) setup "$@"; exit ;;
  clear) is_running || rm -f "$base"/{job,exit,stopped}; exit ;;
  start) start "$@"; exit ;;
  supervise) supervise "$@"; exit ;;
  follow) follow; exit ;;
  status) status; exit ;;
  stop) stop; exit ;;
  pack) pack "$@"; exit ;;
  *) echo "error: tpu_run.sh calls this script. See its --help." >&2; exit 1 ;;
esac
