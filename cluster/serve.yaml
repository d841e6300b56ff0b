# serve deploy cluster/serve.yaml
proxy_location: EveryNode
http_options:
  # To accept remote clients, use 0.0.0.0 and start every node with STYLECAP_API_KEY set.
  host: 127.0.0.1
  port: 8000
applications:
  - name: stylecap
    route_prefix: /
    import_path: stylecap.serving.app:build
    args:
      models: [] # the starter model; or e.g. [/shared/runs/captioner, "models:/zh-en@champion"]
    deployments:
      - name: Endpoint
        ray_actor_options:
          num_cpus: 2
          num_gpus: 0 # 0.25 puts four replicas on a GPU
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 16
