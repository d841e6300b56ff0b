# An on-premises cluster, whose nodes mount /shared and are on a private network:
#   ray get-auth-token --generate && ray up cluster/machines.yaml
cluster_name: stylecap
provider:
  type: local
  head_ip: 10.0.0.10
  worker_ips: [10.0.0.11, 10.0.0.12]
auth:
  ssh_user: ubuntu
min_workers: 2
max_workers: 2
docker:
  image: stylecap:latest # from cluster/Dockerfile, in your container registry
  container_name: stylecap
  run_options: [--volume=/shared:/shared, --ulimit=nofile=65536:65536]
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
head_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
