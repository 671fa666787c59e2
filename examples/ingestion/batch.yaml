# Rebuilds a month of the wiki data source, slowly and at a low priority.
id: reindex
priority: 25
resources: {cpu: 0.1}
locks:
  - {name: wiki, interval: 2030-01-01/2030-02-01}
command:
  - sh
  - -c
  - |
    for day in $(seq 31); do
      echo "token $TASK_LOCK_TOKEN reindexes day $day"
      sleep 4
    done
