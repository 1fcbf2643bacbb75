#!/bin/sh
# Both `python3 -m pip` and the uv that it installs. The environment is the tests' own Python.
set -eu
echo "$*" >>"$HOME/installs"
case "$1 $2" in
  "-m pip") mkdir -p uv/bin && cp "$0" uv/bin/uv ;;
  "venv "*)
    mkdir -p venv/bin
    printf '#!/bin/sh\nexec "$FAKE_PYTHON" "$@"\n' >venv/bin/python
    chmod +x venv/bin/python
    ;;
  "pip install") test -f source/setup.py && test ! -e "$FAKE_CLUSTER/fault.install.0" ;;
  *) exit 1 ;;
esac
