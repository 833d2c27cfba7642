# The operator has no schedule of its own, so a CronJob replaces the DaskJob every night.
# A run that is still going by then is stopped, and the new one does what is left.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: zooport-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 900
      template:
        spec:
          serviceAccountName: zooport-nightly
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, runAsUser: 10001}
          containers:
            - name: submit
              image: rancher/kubectl:v1.33.1 # any kubectl within one minor version of the cluster
              args: [replace, --force, --cascade=foreground, --filename, /job/daskjob.yaml]
              volumeMounts:
                - {name: job, mountPath: /job}
          volumes:
            - name: job
              configMap: {name: zooport-job}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: zooport-nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zooport-nightly
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskjobs, daskautoscalers]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zooport-nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zooport-nightly}
subjects:
  - {kind: ServiceAccount, name: zooport-nightly}
