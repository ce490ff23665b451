# For `promtool test rules`; TestAlertsFire runs it.
rule_files: [../../static/alerts.yml]
tests:
- name: a planned reboot, a rollout and a blip raise nothing
  interval: 1m
  input_series:
  - {series: 'cke_leader{job="cke",instance="a"}', values: 1x90}
  - {series: 'cke_loop_stuck{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_pass_failures_total{job="cke",instance="a"}', values: 3x90}
  - {series: 'cke_pass_duration_seconds_sum{job="cke",instance="a"}', values: 0+1x90}
  - {series: 'cke_pass_duration_seconds_count{job="cke",instance="a"}', values: 0+1x90}
  - {series: 'cke_cluster_ready{job="cke",instance="a"}', values: 1x90}
  - {series: 'cke_cluster_converged{job="cke",instance="a"}', values: 1x60 0x30}
  - {series: 'cke_cluster_paused{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_differences{job="cke",instance="a",state="failed"}', values: 0x90}
  - {series: 'cke_node_reachable{job="cke",instance="a",node="w1"}', values: 0x90}
  - {series: 'cke_node_reboot_status{job="cke",instance="a",node="w1",status="rebooting"}', values: 1x90}
  - {series: 'cke_component_unhealthy{job="cke",instance="a",component="kubelet",node="w1"}', values: _x75 1x15}
  - {series: 'cke_etcd_healthy{job="cke",instance="a"}', values: 1x90}
  - {series: 'cke_etcd_member_in_sync{job="cke",instance="a",address="192.0.2.1"}', values: 1x90}
  - {series: 'cke_etcd_member_no_space{job="cke",instance="a",address="192.0.2.1"}', values: 0x90}
  - {series: 'cke_certificate_expiry_timestamp_seconds{job="cke",instance="a",component="kubelet"}', values: 9000000x90}
  - {series: 'cke_certificate_renewal_timestamp_seconds{job="cke",instance="a",component="kubelet"}', values: 6000000x90}
  - {series: 'cke_ca_expiry_timestamp_seconds{job="cke",instance="a",ca="server"}', values: 90000000x90}
  - {series: 'cke_machine_repair_status{job="cke",instance="a",address="192.0.2.1",status="failed"}', values: 0x90}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: []}
- name: each fault raises its alert
  interval: 1m
  input_series:
  - {series: 'cke_leader{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_loop_stuck{job="cke",instance="a"}', values: 1x90}
  - {series: 'cke_pass_failures_total{job="cke",instance="a"}', values: 0+1x90}
  - {series: 'cke_pass_duration_seconds_sum{job="cke",instance="a"}', values: 0+20x90}
  - {series: 'cke_pass_duration_seconds_count{job="cke",instance="a"}', values: 0+1x90}
  - {series: 'cke_cluster_ready{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_cluster_converged{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_cluster_paused{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_differences{job="cke",instance="a",state="failed"}', values: 2x90}
  - {series: 'cke_node_reachable{job="cke",instance="a",node="w1"}', values: 0x90}
  - {series: 'cke_node_reboot_status{job="cke",instance="a",node="w1",status="rebooting"}', values: 0x90}
  - {series: 'cke_component_unhealthy{job="cke",instance="a",component="kubelet",node="w1"}', values: 1x90}
  - {series: 'cke_etcd_healthy{job="cke",instance="a"}', values: 0x90}
  - {series: 'cke_etcd_member_in_sync{job="cke",instance="a",address="192.0.2.1"}', values: 0x90}
  - {series: 'cke_etcd_member_no_space{job="cke",instance="a",address="192.0.2.1"}', values: 1x90}
  - {series: 'cke_certificate_expiry_timestamp_seconds{job="cke",instance="a",component="kubelet"}', values: 6000x90}
  - {series: 'cke_certificate_renewal_timestamp_seconds{job="cke",instance="a",component="kubelet"}', values: 3000x90}
  - {series: 'cke_backup_failures{job="cke",instance="a"}', values: 1+1x90}
  - {series: 'cke_backup_last_success_timestamp_seconds{job="cke",instance="a"}', values: -200000x90}
  - {series: 'cke_ca_expiry_timestamp_seconds{job="cke",instance="a",ca="server"}', values: 9000000x90}
  - {series: 'cke_machine_repair_status{job="cke",instance="a",address="192.0.2.1",status="failed"}', values: 1x90}
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 80m
    exp_samples:
    - {labels: '{alertname="SlipwayNoLeader"}', value: 1}
    - {labels: '{alertname="SlipwayLoopStuck"}', value: 1}
    - {labels: '{alertname="SlipwayPassesFail"}', value: 1}
    - {labels: '{alertname="SlipwayPassesSlow"}', value: 1}
    - {labels: '{alertname="SlipwayClusterNotReady"}', value: 1}
    - {labels: '{alertname="SlipwayNotConverged"}', value: 1}
    - {labels: '{alertname="SlipwayOperationFailed"}', value: 1}
    - {labels: '{alertname="SlipwayNodeUnreachable"}', value: 1}
    - {labels: '{alertname="SlipwayComponentUnhealthy"}', value: 1}
    - {labels: '{alertname="SlipwayEtcdDown"}', value: 1}
    - {labels: '{alertname="SlipwayEtcdMemberBehind"}', value: 1}
    - {labels: '{alertname="SlipwayEtcdFull"}', value: 1}
    - {labels: '{alertname="SlipwayCertificateRenewalLate"}', value: 1}
    - {labels: '{alertname="SlipwayCertificateExpires"}', value: 1}
    - {labels: '{alertname="SlipwayAuthorityExpires"}', value: 1}
    - {labels: '{alertname="SlipwayBackupFails"}', value: 1}
    - {labels: '{alertname="SlipwayBackupOld"}', value: 1}
    - {labels: '{alertname="SlipwayRepairFailed"}', value: 1}
  alert_rule_test:
  - alertname: SlipwayComponentUnhealthy
    eval_time: 80m
    exp_alerts:
    - exp_labels: {job: cke, severity: warning, component: kubelet, node: w1}
      exp_annotations: {summary: "On w1, kubelet is not healthy."}
