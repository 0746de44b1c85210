groups:
  - name: sqlweir
    rules:
      - alert: SqlweirDown
        expr: up{job="sqlweir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: SqlweirAuditUnwritable
        expr: sqlweir_audit_failing > 0 or increase(sqlweir_audit_unrecorded_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses statements that it cannot audit. Make room for the log."

      - alert: SqlweirUncertainStop
        expr: increase(sqlweir_uncertain_stops_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A statement may still run in MySQL. The log of {{ $labels.instance }} names the server and thread."

      - alert: SqlweirUnavailable
        expr: rate(sqlweir_refusals_total{reason="unavailable"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks its database, state store or audit log. /readyz says which."

      - alert: SqlweirReloadFailed
        expr: increase(sqlweir_events_total{event="reload_failed"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept its old policy, because the new one has faults. Run sqlweir check."

      - alert: SqlweirSchemaDrift
        expr: increase(sqlweir_events_total{event="drift"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The schema behind {{ $labels.instance }} has changed. Run sqlweir check."

      - alert: SqlweirPoolFull
        expr: avg_over_time(sqlweir_pool_lent[10m]) / sqlweir_pool_size > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The pool of {{ $labels.source }} is full. Run sqlweir audit report for the costliest shapes."

      - alert: SqlweirOverloaded
        expr: >-
          sum without (reason) (rate(sqlweir_refusals_total{reason=~"busy|timeout"}[10m]))
          / sum without (action, verdict) (rate(sqlweir_statements_total{action="query"}[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the queries at {{ $labels.instance }} end as busy or timeout."
