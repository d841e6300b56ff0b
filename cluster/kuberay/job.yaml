# Trains on ten million pairs with eight GPUs. The cluster is deleted when the job ends, and a retry
# resumes from the last checkpoint.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: stylecap-nmt
spec:
  entrypoint: >-
    python /opt/stylecap/jobs/train_nmt.py --source /shared/train.zh --target /shared/train.en
    --preset base --workers 8 --set translator.micro_batches=8 --steps 20000 --out /shared/runs/zh-en
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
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
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        template:
          spec:
            volumes: *volumes
            containers:
              - name: ray
                image: stylecap:latest
                volumeMounts: *mounts
                resources: {limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}}
