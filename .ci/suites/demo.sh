#!/usr/bin/env bash
# The demo checks its own results, and exits 1 if a task was lost, ran twice or was wrong.
set -euo pipefail
make demo
