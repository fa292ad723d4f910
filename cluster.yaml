# A Ray cluster on AWS for rayabc: a small head, and spot workers that come and go with the work.
# Create the stack in cluster-stack.yaml first, and run `ray up cluster.yaml` from this folder.
# docs/cluster.md has the walk-through. This has not been run on a real cloud.
cluster_name: rayabc  # The head's permissions in cluster-stack.yaml are tied to this name.
auth_mode: token
max_workers: 16  # Machines. With 16 CPUs each, this is what bounds the bill.
upscaling_speed: 1.0
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1  # Also in ssh_proxy_command.
  cache_stopped_nodes: false
  use_internal_ips: true

# No port is open. SSH reaches the head through AWS Session Manager.
auth:
  ssh_user: ubuntu
  ssh_proxy_use_node_id: true
  ssh_proxy_command: >-
    aws ssm start-session --region us-east-1 --target %h
    --document-name AWS-StartSSHSession --parameters portNumber=%p

# The launch templates bring the image, the security group and the head's role. Without them
# `ray up` stops, and does not fall back on Ray's defaults of public SSH and a broad role.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      LaunchTemplate: {LaunchTemplateName: rayabc-head, Version: $Latest}
      InstanceType: m6i.large
  spot:
    min_workers: 0
    resources: {}
    node_config:
      LaunchTemplate: {LaunchTemplateName: rayabc-worker, Version: $Latest}
      InstanceType: c6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}

# The package, and nothing else in this folder.
file_mounts:
  ~/package/pyproject.toml: pyproject.toml
  ~/package/README.md: README.md
  ~/package/rayabc: rayabc
  ~/package/experiments: experiments
rsync_exclude: ["**/__pycache__"]

# A worker that joins next week installs exactly the versions that the head has.
cluster_synced_files: [~/versions.txt]

setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - python3 -m venv ~/venv
  - grep -q venv/bin ~/.bashrc || echo 'export PATH="$HOME/venv/bin:$PATH"' >> ~/.bashrc

head_setup_commands:
  # Add the packages that your model imports to this line.
  - ~/venv/bin/pip install "ray[default]==2.61.0" boto3 ~/package
  - ~/venv/bin/pip freeze --exclude rayabc > ~/versions.txt
  # Without this, a command with no --address would simulate on the head alone.
  - grep -q RAY_ADDRESS ~/.bashrc || echo 'export RAY_ADDRESS=auto' >> ~/.bashrc

worker_setup_commands:
  - ~/venv/bin/pip install -r ~/versions.txt ~/package

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
