# A Ray cluster for PACT Grid: a head, CPU workers, and GPU workers that are added when a model needs one.
# docs/cluster.md says how to make its two secrets. Put your own registry before the images' names.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pact-stores
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pact-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
---
# What PACT may wait for. Keep it in step with `workerGroupSpecs` below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pact-node-types
data:
  node-types.yaml: |
    available_node_types:
      cpu:
        resources: {CPU: 8, memory: 34359738368}
        max_workers: 4
      gpu:
        resources: {CPU: 8, GPU: 2, memory: 68719476736}
        # labels: {pact.dev/gpu-memory: 80GiB}
        max_workers: 4
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: pact
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: pact-ray-token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2}
  headGroupSpec:
    rayStartParams: {num-cpus: "0", num-gpus: "0"}
    template:
      spec:
        securityContext: {fsGroup: 1000}
        containers:
          - name: ray
            # With the GPU workers' engine, so that a plan knows its version while none of them runs.
            image: pact-grid:gpu
            envFrom: [{secretRef: {name: pact-keys}}]
            env:
              - {name: HF_HOME, value: /models}
              - {name: PACT_STORES, value: /stores}
              - {name: PACT_NODE_TYPES, value: /etc/pact/node-types.yaml}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: models, mountPath: /models}
              - {name: stores, mountPath: /stores}
              - {name: node-types, mountPath: /etc/pact}
        volumes:
          - {name: models, persistentVolumeClaim: {claimName: pact-models}}
          - {name: stores, persistentVolumeClaim: {claimName: pact-stores}}
          - {name: node-types, configMap: {name: pact-node-types}}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: ray
              image: pact-grid:cpu
              envFrom: [{secretRef: {name: pact-keys}}]
              env: [{name: HF_HOME, value: /models}]
              resources:
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts: [{name: models, mountPath: /models}]
          volumes: [{name: models, persistentVolumeClaim: {claimName: pact-models}}]
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      # These pods take GPUs of any size, so a model that is planned while none runs gets one whole GPU. To share GPUs
      # or split a model over them, select one kind below, and give its size here and in `node-types.yaml`.
      # labels: {pact.dev/gpu-memory: 80GiB}
      rayStartParams: {}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          # nodeSelector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}
          containers:
            - name: ray
              image: pact-grid:gpu
              envFrom: [{secretRef: {name: pact-keys}}]
              env: [{name: HF_HOME, value: /models}]
              resources:
                limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "2"}
              volumeMounts: [{name: models, mountPath: /models}]
          volumes: [{name: models, persistentVolumeClaim: {claimName: pact-models}}]
