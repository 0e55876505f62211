# docs/kubernetes.md says how to apply this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: roigate
resources:
  - access.yaml
  - volumes.yaml
  - daemon.yaml
# Its name ends in a hash of the file, so applying a changed config restarts the daemon.
configMapGenerator:
  - name: roigate
    files:
      - roigate.toml
images:
  - name: roigate
    newName: registry.example.com/roigate
    newTag: 0.1.0
