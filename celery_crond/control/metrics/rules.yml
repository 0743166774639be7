# Alert rules for celery-crond. Name this file under `rule_files` in prometheus.yml.
groups:
  - name: celery-crond
    rules:
      - alert: CrondStoreDown
        expr: crond_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis can't be reached, so no job is being sent.

      - alert: CrondExporterDown
        expr: absent(crond_store_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The exporter is down, so none of the other alerts can fire.

      # With `crond tick` in place of a beat, allow for the time between two ticks.
      - alert: CrondNoBeat
        expr: time() - crond_last_tick_timestamp_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No beat is at work, so no job is being sent.

      - alert: CrondStoreLostData
        expr: time() - crond_store_last_reset_timestamp_seconds < 900 or crond_added_jobs_lost > 0
        labels: {severity: critical}
        annotations:
          summary: Redis has lost data. Run `crond health --jobs`.

      - alert: CrondJobFailing
        expr: crond_job_failing == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_name }} has failed, and has not succeeded since."

      # A counter falls when Redis loses data, which `increase` would take for a rise.
      - alert: CrondSlotsNotRun
        expr: >
          increase(crond_runs_total{outcome=~"missed|expired"}[15m]) > 0
          unless on (job, instance) time() - crond_store_last_reset_timestamp_seconds < 1200
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Slots of {{ $labels.job_name }} have not run: {{ $labels.outcome }}."

      - alert: CrondJobOverdue
        expr: crond_job_overdue == 1 or crond_job_skipped_in_a_row >= 5 unless crond_job_paused == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The runs of {{ $labels.job_name }} are not starting."

      - alert: CrondJobBroken
        expr: crond_job_broken == 1
        labels: {severity: critical}
        annotations:
          summary: "The entry of {{ $labels.job_name }} can't be used."

      # Set it to more than your longest job takes.
      - alert: CrondRunStuck
        expr: crond_job_running_seconds > 6 * 3600 or crond_group_running_seconds > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ or $labels.job_name $labels.group $labels.kind }} has been going for over six hours."

      - alert: CrondGroupInTrouble
        expr: crond_group_failing_jobs + crond_group_overdue_jobs + crond_group_broken_jobs > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ or $labels.group $labels.kind }} are failing, overdue or broken."

      - alert: CrondSourceDown
        expr: crond_source_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The source {{ $labels.source }} can't be read, and keeps its last jobs."

      - alert: CrondDeadLock
        expr: crond_locks{verdict="DEAD"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A lock has a dead holder. Run `crond locks`.

      - alert: CrondChannelDown
        expr: crond_channel_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Alerts for the channel {{ $labels.channel }} are not getting through."
