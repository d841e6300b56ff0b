# Requires KubeRay 1.5.1 or later, the image in your container registry, and a ReadWriteMany
# PersistentVolumeClaim named `shared`.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: stylecap
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2}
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
            resources: {limits: {cpu: "4", memory: 16Gi}}
  workerGroupSpecs:
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          volumes: *volumes
          containers:
            - name: ray
              image: stylecap:latest
              volumeMounts: *mounts
              resources: {limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}}
