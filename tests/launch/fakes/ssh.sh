#!/bin/sh
# Both `ssh-keygen -lf KEY` and `ssh-add -l`: prints the listing that the test left under that name.
cat "$FAKE_CLUSTER/$(basename "$0")"
