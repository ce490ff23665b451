# Example alerts for Prometheus. They assume that the daemons of one cluster are scraped as the job "cke".
groups:
- name: slipway-controller
  rules:
  - alert: SlipwayNoLeader
    expr: absent(cke_leader{job="cke"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No daemon leads, so nothing is mended or renewed. See `journalctl -u cke`.
  - alert: SlipwayLoopStuck
    expr: cke_loop_stuck == 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: The loop on {{ $labels.instance }} is stuck, and no watchdog has restarted it.
  - alert: SlipwayPassesFail
    expr: increase(cke_pass_failures_total[5m]) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The leader cannot use its store or the stored cluster. See `journalctl -u cke`.
  - alert: SlipwayPassesSlow
    expr: rate(cke_pass_duration_seconds_sum[10m]) / rate(cke_pass_duration_seconds_count[10m]) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A pass takes over 10 s on average. Check the load on {{ $labels.instance }} and on the store.
- name: slipway-cluster
  # Each leaves the instance out, so that a change of leader does not start its wait anew.
  rules:
  - alert: SlipwayClusterNotReady
    expr: max without (instance) (cke_cluster_ready) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The control plane, or half of the nodes, are not ready. See `ckecli status`.
  - alert: SlipwayNotConverged
    expr: max without (instance) (cke_cluster_converged + cke_cluster_paused) == 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The cluster has differed from its file for an hour. See `ckecli plan`.
  - alert: SlipwayOperationFailed
    expr: max without (instance) (cke_differences{state="failed"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An operation keeps failing, or a rollout has halted. See `ckecli status`.
  - alert: SlipwayNodeUnreachable
    expr: max without (instance) (cke_node_reachable) == 0 unless on (job, node) cke_node_reboot_status{status="rebooting"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The node {{ $labels.node }} does not answer over SSH.
  - alert: SlipwayComponentUnhealthy
    expr: max without (instance) (cke_component_unhealthy) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: On {{ $labels.node }}, {{ $labels.component }} is not healthy.
  - alert: SlipwayEtcdDown
    expr: max without (instance) (cke_etcd_healthy) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No quorum of the cluster's etcd answers.
  - alert: SlipwayEtcdMemberBehind
    expr: max without (instance) (cke_etcd_member_in_sync) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The etcd member at {{ $labels.address }} is down or behind.
  - alert: SlipwayEtcdFull
    expr: max without (instance) (cke_etcd_member_no_space) == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The etcd member at {{ $labels.address }} is out of space, so etcd refuses writes.
  - alert: SlipwayCertificateRenewalLate
    expr: min without (instance) (cke_certificate_renewal_timestamp_seconds) < time()
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A certificate of {{ $labels.component }} should have been renewed. `ckecli plan` says what that waits for.
  - alert: SlipwayCertificateExpires
    expr: min without (instance) ((cke_certificate_renewal_timestamp_seconds + cke_certificate_expiry_timestamp_seconds) / 2) < time()
    labels: {severity: critical}
    annotations:
      summary: A certificate of {{ $labels.component }} has under a sixth of its life left. See `ckecli certs`.
  - alert: SlipwayAuthorityExpires
    expr: min without (instance) (cke_ca_expiry_timestamp_seconds) - time() < 365 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: The certificate authority {{ $labels.ca }} has under a year left.
  - alert: SlipwayBackupFails
    expr: max without (instance) (cke_backup_failures) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Scheduled backups fail. See `ckecli status`.
  - alert: SlipwayBackupOld
    # Two days suit a daily schedule.
    expr: time() - max without (instance) (cke_backup_last_success_timestamp_seconds) > 2 * 86400
    for: 1h
    labels: {severity: critical}
    annotations:
      summary: No backup has been verified for two days.
  - alert: SlipwayRepairFailed
    expr: max without (instance) (cke_machine_repair_status{status="failed"}) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The repair of {{ $labels.address }} has failed. See `ckecli repair-queue list`.
