apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ndops-data
spec:
  # Every replica mounts it. Name a storageClassName that allows this, if the default does not.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 80Gi  # NDOPS_MAX_STORE_BYTES, and room for writes in progress
