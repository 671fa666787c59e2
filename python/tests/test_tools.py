"""Snakemake and Dask, as docs/python.md shows them."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import eventually

ROOT = Path(__file__).parents[2]

SNAKEFILE = """
rule all:
    input: expand("{n}.part", n=[1, 2])
    output: "all.txt"
    shell: "cat {input} > {output}"

rule part:
    output: "{n}.part"
    threads: 2
    resources: mem_mb=900
    shell: "echo {wildcards.n} $TASK_ID > {output}"

rule broken:
    output: "never"
    shell: "exit 3"
"""


def test_snakemake(client, tmp_path):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    command = [sys.executable, "-m", "snakemake", "--profile", ROOT / "configs/snakemake", "--seconds-between-status-checks", "1"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=600)
    parts = list(client.tasks(label="rule=part"))
    assert sorted((tmp_path / "all.txt").read_text().split()[1::2]) == sorted(task.id for task in parts)
    assert parts[0].spec["resources"] == {"cpu": 2, "memory": 900_000_000}
    assert subprocess.run([*command, "never"], cwd=tmp_path, timeout=600).returncode != 0
    assert [task.state for task in client.tasks(label="rule=broken")] == ["FAIL"]


def test_dask(client):
    pytest.importorskip("distributed")
    command = [sys.executable, ROOT / "examples/dask/workers.py", "127.0.0.1"]
    assert subprocess.check_output(command, text=True, timeout=600) == "328350, from 2 workers\n"
    eventually(lambda: not list(client.services()))
