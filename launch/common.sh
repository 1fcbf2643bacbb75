# shellcheck shell=bash
# Shared by the scripts that run on your own machine. Source it; it needs only bash 3.2.

# shellcheck disable=SC2034  # Read by the scripts that source this file.
{
  LAUNCH=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
  ROOT=$(dirname "$LAUNCH")
  BUSY=3    # Exit status: another training holds the TPU.
  RETRY=75  # Exit status: hosts, storage or a device were lost, and the same command resumes.
  ADD_SSH_KEY="gcloud reaches several workers only if ssh-agent holds its key. Run:
  ssh-keygen -t rsa -f ~/.ssh/google_compute_engine   # if there is no such file yet
  eval \"\$(ssh-agent)\"                                 # if no agent is running
  ssh-add ~/.ssh/google_compute_engine"
}
dry_run='' name='' zone='' project='' workdir=''
training=()  # What follows `--`.

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# Prints the words so that any POSIX shell reads them back unchanged.
quote() {
  local word gap='' mark="'" escaped="'\"'\"'"
  for word in "$@"; do
    case $word in
      '' | *[!a-zA-Z0-9_./:=,+@%-]*) word=$mark${word//$mark/$escaped}$mark ;;
    esac
    printf '%s%s' "$gap" "$word"
    gap=' '
  done
}

# Runs a command, or in a dry run prints it.
run() {
  if [[ $dry_run ]]; then quote "$@" && echo; else "$@"; fi
}

# parse "SWITCHES" "OPTIONS" "LISTS" ARGUMENT...
# --switch and --option=VALUE set the variable of that name; --list=VALUE appends to the array.
parse() {
  local switches=" dry_run $1 " options=" $2 " lists=" $3 " key value
  shift 3
  while (($#)); do
    key=${1%%=*} value=${1#*=}
    key=${key#--}
    case $1 in
      -h | --help) usage; exit 0 ;;
      --) shift; training=("$@"); return ;;
      --*) [[ $key =~ ^[a-z_]+$ ]] || key='?' ;;
      *) die "Unexpected '$1'. Training arguments go after --. See --help." ;;
    esac
    if [[ $switches == *" $key "* ]]; then
      [[ $1 != *=* ]] || die "--$key takes no value."
      printf -v "$key" 1
    elif [[ $options$lists != *" $key "* ]]; then
      die "Unknown option '${1%%=*}'. Training arguments go after --. See --help."
    elif [[ $1 != *=?* ]]; then
      die "Write --$key=VALUE."
    elif [[ $options == *" $key "* ]]; then
      printf -v "$key" %s "$value"
    else
      eval "$key+=(\"\$value\")"  # Only the key, checked above, is ever read as code.
    fi
    shift
  done
}

require() {
  local key
  for key in "$@"; do [[ ${!key} ]] || die "--$key is required. See --help."; done
}

require_counts() {
  local key
  for key in "$@"; do
    [[ ${!key} =~ ^(0|[1-9][0-9]{0,8})$ ]] || die "--$key must be a whole number, not '${!key}'."
  done
}

require_program() {
  [[ $dry_run ]] || command -v "$1" >/dev/null || die "There is no $1 on the PATH. $2"
}

# Sets `main` to the arguments that main.py gets on every host.
require_training() {
  local word
  require workdir
  ((${#training[@]})) || die "Give the training arguments after --, such as -- --config=rank."
  for word in "${training[@]}"; do
    [[ ${word%%=*} != --workdir ]] || die "Give --workdir before the --, so that this script knows it."
  done
  # shellcheck disable=SC2034
  main=("${training[@]}" "--workdir=$workdir" --distributed)
}

# Sets `place` to the flags that every `gcloud compute tpus` command takes.
require_tpu() {
  require name zone
  [[ $name =~ ^[a-z]([-a-z0-9]*[a-z0-9])?$ ]] ||
    die "--name must start with a letter, and hold only lower-case letters, digits and hyphens."
  require_program gcloud "Install the Google Cloud CLI, then run gcloud auth login."
  place=("--zone=$zone" ${project:+"--project=$project"})
}

# gcloud refuses to reach several workers at once unless ssh-agent holds its key.
# Succeeds if a TPU of this TYPE would be refused. Those up to size 8 have one worker.
lacks_ssh_key() {
  local listed fingerprint
  [[ ! $dry_run && $1 != *-[1-8] ]] || return 1
  listed=$(ssh-keygen -lf "$HOME/.ssh/google_compute_engine" 2>/dev/null) || return 0
  read -r _ fingerprint _ <<<"$listed"
  [[ $(ssh-add -l 2>/dev/null) != *"$fingerprint"* ]]
}

tpus() { run gcloud compute tpus "$@" "${place[@]}"; }
