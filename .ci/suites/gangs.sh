#!/usr/bin/env bash
# Debian's MPICH and conda-forge's PyTorch, as gangs on hosts in network namespaces.
set -euo pipefail
if ! command -v mpicc.mpich >/dev/null || ! command -v ip >/dev/null; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends mpich libmpich-dev gcc iproute2
fi
torch=$TASKTIER_CACHE/pytorch
if [[ ! -x $torch/bin/python ]]; then
	micromamba create --quiet --yes --prefix "$torch" --channel conda-forge pytorch-cpu
fi
make test-gangs TORCH="$torch/bin/python"
