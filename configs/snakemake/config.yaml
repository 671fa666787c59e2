# snakemake --profile THIS_FOLDER runs each job as a task. See docs/python.md.
executor: cluster-generic
jobs: 100
default-resources:
  mem_mb: 1000
cluster-generic-submit-cmd: >-
  tierctl run --detach --cpu {threads} --memory {resources.mem_mb}MB --label rule={rule} -- sh
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: tierctl cancel
