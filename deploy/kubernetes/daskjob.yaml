# One conversion, on a cluster that the Dask operator starts for it and removes afterwards.
# The operator gives the job and the workers DASK_SCHEDULER_ADDRESS.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: zooport
spec:
  job:
    spec:
      restartPolicy: Never # status 3 means that some models failed, which a restart would not mend
      securityContext: &unprivileged
        runAsNonRoot: true
      containers:
        - name: job
          image: &image zooport:latest # where you have pushed deploy/Dockerfile's image
          command: [zooport, convert, "s3://models/zoo", "s3://models/store"]
          env:
            # The operator starts the job without waiting for the scheduler's image to be pulled.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 900s}
          envFrom: &keys
            - secretRef:
                name: zooport-storage
          resources: &small
            requests: {cpu: 500m, memory: 1Gi}
  cluster:
    spec:
      worker:
        replicas: 0 # the autoscaler below adds them while there is work
        spec:
          securityContext: *unprivileged
          containers:
            - name: worker
              image: *image
              # One model at a time. The limit is its budget, and leaves room for the worker itself.
              command: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1"]
              args: [--memory-limit, 7GiB, --no-dashboard]
              envFrom: *keys
              resources:
                requests: {cpu: "1", memory: 8Gi, ephemeral-storage: 20Gi}
                limits: {memory: 8Gi}
      scheduler:
        spec:
          securityContext: *unprivileged
          containers:
            - name: scheduler
              image: *image
              command: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources: *small
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: zooport
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
---
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: zooport
spec:
  cluster: zooport
  minimum: 0
  maximum: 16
