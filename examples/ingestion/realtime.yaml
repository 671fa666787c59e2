# Two replicas take in the same day's events, so that the loss of a zone loses none.
name: ingest
replicas: 2
task:
  priority: 75
  resources: {cpu: 0.1}
  placement: {group: ingest, apart: az}
  # The group lets both replicas hold a lock that keeps every other writer out.
  lock_group: ingest
  locks:
    - {name: wiki, interval: 2030-01-15/2030-01-16}
  # A real writer sends its token with each write, and the store refuses those of an earlier holder.
  command:
    - sh
    - -c
    - |
      offset=0
      while true; do
        echo "token $TASK_LOCK_TOKEN ingests offset $offset as replica $TASK_INDEX on $TASK_PATH"
        offset=$((offset + 1))
        sleep 1
      done
