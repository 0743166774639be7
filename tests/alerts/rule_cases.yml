# For `promtool test rules`. Each check lists all of the alerts that are firing.
rule_files: [rules.yml]
tests:
  - name: A first failure fires, and the recovery ends it
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_job_failing{job_name="a"}', values: 0 0 1 1 0x60}
      - {series: 'crond_runs_total{job_name="a",outcome="failed"}', values: 0 0 1x60}
      - {series: 'crond_runs_total{job_name="a",outcome="succeeded"}', values: 0 0 0 0 1x60}
    promql_expr_test:
      - eval_time: 1m
        expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondJobFailing"}', value: 1}
      - eval_time: 4m
        expr: *firing
        exp_samples: []

  - name: A job that has failed before its first scrape
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_job_failing{job_name="a"}', values: _ _ 1x60}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondJobFailing"}', value: 1}

  - name: A first missed slot
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_runs_total{job_name="a",outcome="missed"}', values: 0 0 1x60}
      - {series: 'crond_store_last_reset_timestamp_seconds', values: -9999x60}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondSlotsNotRun"}', value: 1}
      - eval_time: 20m
        expr: *firing
        exp_samples: []

  - name: A store that went back in time is no missed slot
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_runs_total{job_name="a",outcome="missed"}', values: 9x29 7x60}
      - {series: 'crond_store_last_reset_timestamp_seconds', values: -9999x29 1800x60}
    promql_expr_test:
      - eval_time: 29m
        expr: *firing
        exp_samples: []
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondStoreLostData"}', value: 1}
      - eval_time: 46m
        expr: *firing
        exp_samples: []
      - eval_time: 55m
        expr: *firing
        exp_samples: []

  - name: Lost jobs fire until they are acknowledged
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_added_jobs_lost', values: 3x30 0x30}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondStoreLostData"}', value: 1}
      - eval_time: 31m
        expr: *firing
        exp_samples: []

  - name: The store, and then the exporter
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1 0 0 0 stale}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondStoreDown"}', value: 1}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondExporterDown"}', value: 1}

  - name: The beats stop
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_last_tick_timestamp_seconds', values: 0+60x5 300x60}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
        exp_samples: []
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondNoBeat"}', value: 1}

  - name: Runs are overdue, or skipped until a pause
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_job_overdue{job_name="a"}', values: 0 1 1 0x60}
      - {series: 'crond_job_skipped_in_a_row{job_name="a"}', values: 0x4 5x60}
      - {series: 'crond_job_paused{job_name="a"}', values: 0x9 1x60}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondJobOverdue"}', value: 1}
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondJobOverdue"}', value: 1}
      - eval_time: 10m
        expr: *firing
        exp_samples: []

  - name: A run hangs
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_job_running_seconds{job_name="a"}', values: 21540+60x60}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondRunStuck"}', value: 1}

  - name: A group
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_group_failing_jobs{group="g"}', values: 0 3 0}
      - {series: 'crond_group_overdue_jobs{group="g"}', values: 0x2}
      - {series: 'crond_group_broken_jobs{group="g"}', values: 0x2}
    promql_expr_test:
      - eval_time: 0m
        expr: *firing
        exp_samples: []
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondGroupInTrouble"}', value: 1}
      - eval_time: 2m
        expr: *firing
        exp_samples: []

  - name: An entry, a source, a lock and a channel
    interval: 1m
    input_series:
      - {series: 'crond_store_up', values: 1x60}
      - {series: 'crond_job_broken{job_name="a"}', values: 0 1x60}
      - {series: 'crond_source_up{source="s"}', values: 1 0x60}
      - {series: 'crond_locks{verdict="DEAD"}', values: 0 1x60}
      - {series: 'crond_locks{verdict="ALIVE"}', values: 5x60}
      - {series: 'crond_channel_up{channel="c"}', values: 1 0x60}
    promql_expr_test:
      - eval_time: 0m
        expr: *firing
        exp_samples: []
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="CrondChannelDown"}', value: 1}
          - {labels: '{alertname="CrondDeadLock"}', value: 1}
          - {labels: '{alertname="CrondJobBroken"}', value: 1}
          - {labels: '{alertname="CrondSourceDown"}', value: 1}
