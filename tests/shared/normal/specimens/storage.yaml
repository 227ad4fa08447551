apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {empty: "", nothing: null, text: a}
binaryData: {wrapped: "YWJj\nZGVm\n"}
---
apiVersion: v1
kind: Secret
metadata: {name: secret}
immutable: false
data: {both: YQ==, empty: ""}
stringData: {both: wins, text: "naïve"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: clone}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1.5Gi}}
  dataSource: {kind: PersistentVolumeClaim, name: original}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: populated}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  dataSourceRef: {apiGroup: example.test, kind: Backup, name: original}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: specimen}
spec:
  capacity: {storage: 2048Mi}
  accessModes: [ReadOnlyMany]
  rbd: {monitors: ["127.0.0.1"], image: i}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: specimen}
provisioner: example.test/disks
allowVolumeExpansion: false
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: specimen.example.test}
spec: {tokenRequests: [{audience: ""}]}
---
apiVersion: storage.k8s.io/v1
kind: CSIStorageCapacity
metadata: {name: capacity}
storageClassName: specimen
capacity: 1024Gi
