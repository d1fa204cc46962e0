# A volume for Redis, in a cluster that provisions none. The Pod makes its directory empty and writable.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: sessionsandbox-e2e
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /var/lib/sessionsandbox-e2e}
---
apiVersion: v1
kind: Pod
metadata:
  name: sessionsandbox-e2e-volume
  namespace: default
spec:
  restartPolicy: Never
  containers:
  - name: prepare
    image: sessionsandbox-template:plain
    command: [sh, -c, "rm -rf /data/* && chmod 777 /data"]
    volumeMounts:
    - {name: data, mountPath: /data}
  volumes:
  - name: data
    hostPath: {path: /var/lib/sessionsandbox-e2e, type: DirectoryOrCreate}
