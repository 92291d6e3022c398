#!/bin/sh
# numba ignores a cache that it cannot write to, and the root file system may be read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec marginstream "$@"
