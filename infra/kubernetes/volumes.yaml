# The ledger and work_dir. SQLite needs a block device, such as EBS, and not a network share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: roigate
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
# Shared with the jobs' pods. Set storageClassName to one that many nodes can mount, such as EFS or NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: roigate-jobs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
