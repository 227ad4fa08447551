apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the test's own network namespace can reach it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
resolvConf: ""
runtimeRequestTimeout: 10m
# Nothing can be pulled again.
imageGCHighThresholdPercent: 100
# Measuring the disk is slow under emulation.
localStorageCapacityIsolation: false
