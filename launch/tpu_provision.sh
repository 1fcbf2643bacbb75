#!/usr/bin/env bash
# Creates, inspects and deletes a Cloud TPU. It runs nothing on it: tpu_run.sh does that.
#
#   tpu_provision.sh create --name=NAME --zone=ZONE --type=v5litepod-16 [--queued] [--spot]
#   tpu_provision.sh state  --name=NAME --zone=ZONE [--queued]
#   tpu_provision.sh delete --name=NAME --zone=ZONE [--queued]
#
# create returns once the TPU is ready. It keeps a live TPU and replaces a preempted one.
#
#   --project=ID          default: gcloud's own
#   --queued              wait in the queue for capacity; give it to all three commands
#   --spot                cheaper, and may be preempted at any time
#   --version=V           the runtime; default: the one for --type
#   --valid_for=DURATION  with --queued: leave the queue after this long, such as 6h
#   --poll=SECONDS        between looks at the state (default 30)
#   --dry_run             print the commands and run none
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

type='' version='' queued='' spot='' valid_for='' poll=30

# Prints the service's word for the state, or ABSENT.
state() {
  local errors field=state found
  [[ ! $queued ]] || field=state.state
  if [[ $dry_run ]]; then
    tpus "$resource" describe "$name" "--format=value($field)"
    return
  fi
  errors=$(mktemp)
  if ! found=$(tpus "$resource" describe "$name" "--format=value($field)" 2>"$errors"); then
    # An expired login or a lost network must not pass for a missing TPU.
    if grep -q NOT_FOUND "$errors"; then found=ABSENT; else found='' && cat "$errors" >&2; fi
  fi
  rm -f "$errors"
  [[ $found ]] || die "gcloud could not describe $name."
  echo "$found"
}

choose_version() {
  case $type in
    v6e-*) version=v2-alpha-tpuv6e ;;
    v5p-*) version=v2-alpha-tpuv5 ;;
    v5litepod-*) version=v2-alpha-tpuv5-lite ;;
    v[234]-*) version=tpu-ubuntu2204-base ;;
    *) die "No runtime is known for --type=$type. Types look like v4-8, v5litepod-16, v5p-8 or" \
      "v6e-8; for another, give --version." ;;
  esac
}

request() {
  if [[ $queued ]]; then
    tpus queued-resources create "$name" "--node-id=$name" "--accelerator-type=$type" \
      "--runtime-version=$version" ${spot:+--spot} ${valid_for:+"--valid-until-duration=$valid_for"}
  else
    tpus tpu-vm create "$name" "--accelerator-type=$type" "--version=$version" ${spot:+--spot} ||
      die "Could not create $name. If the zone has no capacity, --queued waits for some."
  fi
}

remove() { tpus "$resource" delete "$name" ${queued:+--force} --quiet; }

create() {
  local now last='' requested=''
  require type
  [[ $version ]] || choose_version
  [[ $queued || ! $valid_for ]] || die "--valid_for needs --queued."
  if [[ $dry_run ]]; then
    request
    return
  fi
  ! lacks_ssh_key "$type" || say "warning: tpu_run.sh will fail. $ADD_SSH_KEY"
  while true; do
    now=$(state)
    [[ $now == "$last" ]] || say "$name: $now"
    last=$now
    case $now in
      READY | ACTIVE) return ;;
      STOPPED) die "$name is stopped. Start it with gcloud, or delete it." ;;
      ABSENT | PREEMPTED | TERMINATED | SUSPENDED | FAILED)
        [[ ! $requested ]] || die "$name is $now and never became ready. Check the zone's quota."
        [[ $now == ABSENT ]] || remove
        request
        requested=1
        ;;
      *) sleep "$poll" ;;
    esac
  done
}

delete() {
  local now=''
  [[ $dry_run ]] || now=$(state)
  if [[ $now == ABSENT ]]; then
    say "There is no $resource entry named $name in $zone. (Is --queued as it was for create?)"
  else
    remove
  fi
}

action=${1:---help}
case $action in
  create | state | delete) shift ;;
  -h | --help) usage; exit 0 ;;
  *) die "Unknown command '$action'. Valid: create, state, delete." ;;
esac
parse "queued spot" "name zone project type version valid_for poll" "" "$@"
require_tpu
require_counts poll
if [[ $queued ]]; then resource='queued-resources'; else resource='tpu-vm'; fi
case $action in
  create) create ;;
  state) state ;;
  delete) delete ;;
esac
