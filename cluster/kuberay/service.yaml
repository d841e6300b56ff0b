# kubectl create secret generic stylecap --from-literal=STYLECAP_API_KEY=$(openssl rand -hex 32)
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: stylecap
spec:
  serveConfigV2: |
    applications:
      - name: stylecap
        import_path: stylecap.serving.app:build
        args: {models: [/shared/runs/captioner]}
        deployments:
          - name: Endpoint
            ray_actor_options: {num_cpus: 2, num_gpus: 0.25}
            autoscaling_config: {min_replicas: 2, max_replicas: 16, target_ongoing_requests: 16}
  rayClusterConfig:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          volumes: &volumes [{name: shared, persistentVolumeClaim: {claimName: shared}}]
          containers:
            - name: ray
              image: stylecap:latest
              volumeMounts: &mounts [{name: shared, mountPath: /shared}]
              envFrom: &key [{secretRef: {name: stylecap}}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
    workerGroupSpecs:
      - groupName: gpu
        minReplicas: 1
        maxReplicas: 4
        template:
          spec:
            volumes: *volumes
            containers:
              - name: ray
                image: stylecap:latest
                volumeMounts: *mounts
                envFrom: *key
                resources: {limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}}
