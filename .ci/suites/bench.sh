#!/usr/bin/env bash
# Every benchmark at a hundredth of its size, to show that it still works. No figure is judged.
set -euo pipefail

bench/peers/install.sh
make bench BENCH=-quick
