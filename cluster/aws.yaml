# A head node without a GPU, and autoscaled GPU workers:
#   ray get-auth-token --generate && ray up cluster/aws.yaml
# Run that from inside the VPC: no node has a public address. Fill in each CHANGE_ME first.
cluster_name: stylecap
max_workers: 8
idle_timeout_minutes: 10
provider:
  type: aws
  region: us-west-2
  use_internal_ips: true
auth:
  ssh_user: ubuntu
available_node_types:
  head:
    resources: {CPU: 0} # the head runs only drivers
    node_config:
      InstanceType: m6i.2xlarge
      # Private subnets, and a security group that allows only its members and your bastion host.
      SubnetIds: &subnets [subnet-CHANGE_ME]
      SecurityGroupIds: &groups [sg-CHANGE_ME]
      BlockDeviceMappings: &disks [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 48, GPU: 4}
    node_config:
      InstanceType: g6.12xlarge
      InstanceMarketOptions: {MarketType: spot}
      SubnetIds: *subnets
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disks
head_node_type: head
initialization_commands:
  - sudo apt-get install -y nfs-common && sudo mkdir -p /shared
  - mountpoint -q /shared || sudo mount -t nfs4 fs-CHANGE_ME.efs.us-west-2.amazonaws.com:/ /shared
docker:
  image: CHANGE_ME/stylecap:latest # from cluster/Dockerfile
  container_name: stylecap
  run_options: [--volume=/shared:/shared, --ulimit=nofile=65536:65536]
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
head_setup_commands:
  - pip install boto3
head_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
