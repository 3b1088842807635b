# Install with: kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - berth.yaml
images:
  # Name the image that you built and pushed.
  - name: berth
    newName: berth
