# Settings, personas and workspaces, which every node must see alike.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: talaria-home
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
