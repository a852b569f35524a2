# Needs the KubeRay operator, and an image in which `pip install ".[jobs,s3]"` was run in a clone.
#   kubectl create secret generic ray-token --from-literal=RAY_AUTH_MODE=token \
#     --from-literal=RAY_AUTH_TOKEN="$RAY_AUTH_TOKEN"
#   kubectl create secret generic s3-keys --from-literal=AWS_ACCESS_KEY_ID=... \
#     --from-literal=AWS_SECRET_ACCESS_KEY=... --from-literal=AWS_DEFAULT_REGION=...
#   kubectl apply -f kuberay.yaml
#   kubectl port-forward service/sweeps-head-svc 8265 &
#   RAY_AUTH_MODE=token ratesweep submit study.yaml store=s3://BUCKET/study.zarr \
#     cluster.node_memory=20GB --address http://127.0.0.1:8265
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sweeps
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    envFrom:
      - secretRef: {name: ray-token}
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # the driver's, and no trial's
    template:
      spec:
        containers:
          - name: head
            image: YOUR_IMAGE
            envFrom:
              - secretRef: {name: ray-token}
              - secretRef: {name: s3-keys}
            resources:
              limits: {cpu: 2, memory: 8Gi}
  workerGroupSpecs:
    - groupName: trials
      minReplicas: 0
      maxReplicas: 50
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: YOUR_IMAGE
              envFrom:
                - secretRef: {name: ray-token}
              resources:
                limits: {cpu: 16, memory: 32Gi}
