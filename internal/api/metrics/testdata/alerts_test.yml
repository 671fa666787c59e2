# For promtool test rules: each alert fires for the daemon named bad, and not for good.
rule_files: [../../../../configs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tasktier", instance="bad"}', values: 0x70}
      - {series: 'up{job="tasktier", instance="good"}', values: 1x70}
      - {series: 'tasktier_leader{name="bad", kind="branch", instance="bad"}', values: 0x70}
      - {series: 'tasktier_leader{name="good", kind="branch", instance="good"}', values: 1x70}
      - {series: 'tasktier_leader{name="good", kind="branch", instance="follower"}', values: 0x70}
      - {series: 'tasktier_raft_voters{name="bad", kind="branch", instance="bad"}', values: 3x70}
      - {series: 'tasktier_raft_voters{name="good", kind="branch", instance="good"}', values: 2x70}
      - {series: 'tasktier_raft_voters{name="good", kind="branch", instance="follower"}', values: 2x70}
      - {series: 'tasktier_raft_term{instance="bad"}', values: 1+1x70}
      - {series: 'tasktier_raft_term{instance="good"}', values: 9x70}
      - {series: 'tasktier_store_writable{instance="bad"}', values: 0x70}
      - {series: 'tasktier_store_writable{instance="good"}', values: 1x70}
      - {series: 'tasktier_loop_responsive{instance="bad"}', values: 0x70}
      - {series: 'tasktier_loop_responsive{instance="good"}', values: 1x70}
      - {series: 'tasktier_loop_commit_seconds_bucket{instance="bad", le="1"}', values: 0+9x70}
      - {series: 'tasktier_loop_commit_seconds_bucket{instance="bad", le="+Inf"}', values: 0+9x70}
      - {series: 'tasktier_loop_commit_seconds_bucket{instance="good", le="0.01"}', values: 0+9x70}
      - {series: 'tasktier_loop_commit_seconds_bucket{instance="good", le="+Inf"}', values: 0+9x70}
      - {series: 'tasktier_tier_state{instance="bad", state="unreachable"}', values: 1x70}
      - {series: 'tasktier_tier_state{instance="good", state="unreachable"}', values: 0x70}
      - {series: 'tasktier_children{instance="bad", state="benched"}', values: 2x70}
      - {series: 'tasktier_children{instance="good", state="draining"}', values: 2x70}
      - {series: 'tasktier_pool_provider_failing{instance="bad"}', values: 1x70}
      - {series: 'tasktier_pool_provider_failing{instance="good"}', values: 0x70}
      - {series: 'tasktier_pool_machines{instance="bad", state="active"}', values: 3x70}
      - {series: 'tasktier_pool_machines{instance="bad", state="booting"}', values: 1x70}
      - {series: 'tasktier_pool_max_machines{instance="bad"}', values: 4x70}
      - {series: 'tasktier_pool_machines{instance="good", state="active"}', values: 3x70}
      - {series: 'tasktier_pool_max_machines{instance="good"}', values: 4x70}
      - {series: 'tasktier_oldest_wait_seconds{instance="bad", route="r"}', values: 0+60x70}
      - {series: 'tasktier_task_wait_seconds_count{instance="bad", route="r"}', values: 5x70}
      - {series: 'tasktier_oldest_wait_seconds{instance="good", route="r"}', values: 0+60x70}
      - {series: 'tasktier_task_wait_seconds_count{instance="good", route="r"}', values: 5+1x70}
      - {series: 'tasktier_tasks_waiting{instance="bad", reason="unsatisfiable"}', values: 1x70}
      - {series: 'tasktier_tasks_waiting{instance="good", reason="growing"}', values: 1x70}
      - {series: 'tasktier_tasks_finished_total{instance="bad", state="FAIL", reason="exit_code"}', values: 0+5x70}
      - {series: 'tasktier_tasks_finished_total{instance="bad", state="SUCCESS"}', values: 0+5x70}
      - {series: 'tasktier_tasks_finished_total{instance="good", state="FAIL", reason="exit_code"}', values: 0+5x70}
      - {series: 'tasktier_tasks_finished_total{instance="good", state="FAIL", reason="terminated"}', values: 0+50x70}
      - {series: 'tasktier_tasks_finished_total{instance="good", state="SUCCESS"}', values: 0+50x70}
      - {series: 'tasktier_attempts_finished_total{instance="bad", reason="lost"}', values: 0+1x70}
      - {series: 'tasktier_attempts_finished_total{instance="good", reason="exit_code"}', values: 0+1x70}
      - {series: 'tasktier_services{instance="bad", state="halted"}', values: 1x70}
      - {series: 'tasktier_services{instance="good", state="ready"}', values: 1x70}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing", instance="bad"} or ALERTS{alertstate="firing", name="bad"}))
        eval_time: 65m
        exp_samples: [{labels: '{}', value: 16}]
      - expr: ALERTS{instance!="bad", name!="bad"}
        eval_time: 65m
        exp_samples: []
