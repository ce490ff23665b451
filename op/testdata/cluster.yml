name: test
kubernetes_version: 1.35.4
service_subnet: 10.96.0.0/16
pod_network: {subnet: 10.244.0.0/16}
nodes:
- {address: 192.0.2.1, hostname: cp1, user: ops, control_plane: true}
- {address: 192.0.2.2, hostname: cp2, user: ops, control_plane: true}
- {address: 192.0.2.3, hostname: cp3, user: ops, control_plane: true}
- {address: 192.0.2.11, hostname: w1, user: ops}
- {address: 192.0.2.12, hostname: w2, user: ops}
