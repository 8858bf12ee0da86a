groups:
  - name: skillhost
    rules:
      - alert: SkillhostDown
        expr: up{job="skillhost"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} is unreachable or rejects the metrics key.'

      - alert: SkillhostStoreFailing
        expr: sum by (instance) (rate(skillhost_store_faults_total[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot use its database. Check the disk or PostgreSQL.'

      # Excludes errors caused by the caller, and overload, which has its own alert.
      - alert: SkillFailing
        expr: |
          sum by (skill, version) (rate(skillhost_invocations_total{code!~"OK|INVALID_PARAMS|SKILL_NOT_FOUND|CANCELLED|OVERLOADED"}[5m]))
            / sum by (skill, version) (rate(skillhost_invocations_total[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls to {{ $labels.skill }}@{{ $labels.version }} fail.'

      - alert: SkillOverloaded
        expr: sum by (skill) (rate(skillhost_invocations_total{code="OVERLOADED"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Calls to {{ $labels.skill }} are being rejected. Raise its concurrency or --max-workers.'

      - alert: SkillhostSlowQueue
        expr: histogram_quantile(0.99, sum by (le, instance) (rate(skillhost_queue_wait_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Calls on {{ $labels.instance }} wait {{ $value | humanizeDuration }} for a worker.'

      - alert: SkillhostWorkersDying
        expr: sum by (reason) (increase(skillhost_worker_kills_total{reason=~"crashed|memory|processes|disk|output|protocol"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: 'Workers keep exiting with reason "{{ $labels.reason }}". The log names the skill.'

      - alert: SkillhostJobsPaused
        expr: max(skillhost_jobs_paused) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} jobs are paused. Check them, then run "skillhost job resume".'

      - alert: SkillDoesNotLoad
        expr: skillhost_load_problems{severity="error"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A skill on {{ $labels.instance }} fails to load. See GET /v1/problems.'
