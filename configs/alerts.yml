# Prometheus alert rules. List this file under rule_files, and scrape every daemon as
# docs/metrics.md shows. The thresholds are starting points.
groups:
  - name: tasktier-daemons
    rules:
      - alert: TasktierDaemonDown
        expr: up{job="tasktier"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: If it is a node master, its tasks end at deadhand.timeout. Restart it, or run tierctl keepalive there.

      - alert: TasktierNoLeader
        expr: max by (name, kind) (tasktier_leader{kind=~"coordinator|branch"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has no leader"
          description: It takes no work. Bring back a majority of its replicas.

      - alert: TasktierReplicaMissing
        expr: count by (name, kind) (tasktier_raft_voters) < max by (name, kind) (tasktier_raft_voters)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} runs on only {{ $value }} of its replicas"
          description: Restart the missing one, or replace it with tierctl replicas.

      - alert: TasktierFrequentElections
        expr: delta(tasktier_raft_term[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps seeing elections"
          description: Look for a slow disk, a starved processor or packet loss between the replicas.

      - alert: TasktierStoreUnwritable
        expr: tasktier_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its data directory"
          description: It takes no work until there is room on that disk.

      - alert: TasktierLoopStuck
        expr: tasktier_loop_responsive == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The scheduler of {{ $labels.instance }} does not answer"
          description: Look at its disk and its log. Restarting it ends no task.

      - alert: TasktierSlowCommits
        expr: histogram_quantile(0.99, rate(tasktier_loop_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}"
          description: Every start and end of a task waits for one. Give data.dir a faster disk.

  - name: tasktier-fleet
    rules:
      - alert: TasktierTierUnreachable
        expr: tasktier_tier_state{state="unreachable"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its tier {{ $labels.tier }}"
          description: The coordinator's log says why.

      - alert: TasktierChildrenOutOfService
        expr: tasktier_children{state=~"unreachable|benched"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} children of {{ $labels.instance }} are {{ $labels.state }}"
          description: tierctl tree names them, and says why.

      - alert: TasktierPoolProviderFailing
        expr: tasktier_pool_provider_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pool of {{ $labels.instance }} cannot start or stop machines"
          description: tierctl pool shows the provider's error.

      - alert: TasktierPoolAtLimit
        expr: sum without (state) (tasktier_pool_machines) >= tasktier_pool_max_machines
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The pool of {{ $labels.instance }} has been at pool.max for an hour"
          description: If tasks wait, raise pool.max.

  - name: tasktier-work
    rules:
      - alert: TasktierTasksStarved
        # A long queue that moves is no fault.
        expr: tasktier_oldest_wait_seconds > 900 unless increase(tasktier_task_wait_seconds_count[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Tasks wait on the route {{ $labels.route }}, and none has started for 15 minutes"
          description: tierctl why says what they lack.

      - alert: TasktierTasksUnsatisfiable
        expr: tasktier_tasks_waiting{reason="unsatisfiable"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tasks on the route {{ $labels.route }} fit no node"
          description: Add a node that they fit, or cancel them. tierctl why says what they need.

      - alert: TasktierTasksFailing
        expr: |
          sum without (state, reason) (increase(tasktier_tasks_finished_total{state="FAIL", reason!~"terminated|dependency_failed"}[15m])) > 10
          > 0.25 * sum without (state, reason) (increase(tasktier_tasks_finished_total[15m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the tasks on the route {{ $labels.route }} fail"
          description: Group the table attempts by node and reason, with tierctl sql.

      - alert: TasktierAttemptsLost
        expr: increase(tasktier_attempts_finished_total{reason=~"lost|deadhand|node_fault"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Attempts at or below {{ $labels.instance }} end with {{ $labels.reason }}"
          description: The fleet ended them, and not their own fault. Look at the nodes that they ran on.

      - alert: TasktierServiceUnhealthy
        expr: tasktier_services{state=~"degraded|halted"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} services of {{ $labels.instance }} are {{ $labels.state }}"
          description: tierctl service says which, and why.
