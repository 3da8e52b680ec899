apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ndops
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ndops
