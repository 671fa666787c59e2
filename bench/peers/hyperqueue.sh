# shellcheck shell=bash
# HyperQueue has only the measure `rate`.
set -euo pipefail

# The server prints a table about itself first.
python run_hyperqueue.py "$2" "$3" 2>hyperqueue.log | tail -n 1
