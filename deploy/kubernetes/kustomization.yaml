apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [nightly.yaml]
configMapGenerator:
  - name: zooport-job
    files: [daskjob.yaml]
