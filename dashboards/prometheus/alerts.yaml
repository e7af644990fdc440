# Each expression ends in its threshold, which the tests strip to check that the rest matches real series.
groups:
  - name: waypost
    rules:
      - alert: WaypostDown
        # Service discovery drops a replica that is gone, so its `up` series is absent and not 0.
        expr: (sum(up{job=~".*waypost.*"}) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped.

      - alert: WaypostReplicaDown
        expr: up{job=~".*waypost.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped."

      - alert: WaypostRequestsFailing
        expr: |
          sum by (job) (rate(waypost_requests_total{outcome=~"failed|broken"}[5m]))
          / sum by (job) (rate(waypost_requests_total{outcome!~"refused|cancelled"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail despite fallbacks. Run `waypost doctor`."

      - alert: WaypostTargetSkipped
        # Averaged, because a failing target's circuit breaker periodically lets a trial call through.
        expr: avg by (job, gen_ai_provider_name, gen_ai_request_model) (avg_over_time(waypost_target_up[10m])) < 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gen_ai_provider_name }}:{{ $labels.gen_ai_request_model }} is mostly being skipped."

      - alert: WaypostCredentialRevoked
        expr: max by (job, gen_ai_provider_name) (waypost_credentials{state="revoked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.gen_ai_provider_name }} refuses a credential. Replace it."

      - alert: WaypostSlowFirstToken
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(gen_ai_server_time_to_first_token_seconds_bucket[10m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One stream in twenty waits over 30 s for its first token.

      - alert: WaypostBudgetNearlySpent
        expr: max by (job, key) (waypost_budget_spent_usd / (waypost_budget_limit_usd > 0)) > 0.9
        labels: {severity: warning}
        annotations:
          summary: "The key {{ $labels.key }} has spent {{ $value | humanizePercentage }} of its budget."

      - alert: WaypostLedgerStuck
        expr: min_over_time(waypost_ledger_backlog[5m]) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't write its ledger. Mend the database before you restart it."

      # This counter and the next exist only from their first increment, which `increase` alone would miss.
      - alert: WaypostLedgerLosingEntries
        expr: |
          ((waypost_ledger_lost_total unless waypost_ledger_lost_total offset 15m)
          or increase(waypost_ledger_lost_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has dropped ledger entries, so spending is under-counted."

      - alert: WaypostConfigRejected
        expr: |
          ((waypost_config_reloads_total{outcome="failed"} unless waypost_config_reloads_total offset 15m)
          or increase(waypost_config_reloads_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new config, and would not start on it. Its log says why."
