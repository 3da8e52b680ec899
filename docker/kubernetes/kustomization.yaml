apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - storage.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
secretGenerator:
  - name: ndops-token
    envs: [token.env]  # one line, NDOPS_TOKEN=..., which git ignores
images:
  - name: ndops
    newName: registry.example.com/ndops  # where you pushed the image
    newTag: 0.1.0
