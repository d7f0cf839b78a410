# Build it from the Containerfile. The tag is by default the chart's appVersion.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Changing these two restarts no pod.
replicas: 3
# How many of the last pods take no new sandboxes, ahead of scaling down.
draining: 0

# false: an ordinary user without capabilities, in a user namespace. Sandlot polls sandboxes' limits.
# true: root in a privileged container, for nodes without user namespaces. The kernel enforces the limits.
privileged: false

# A Secret with `api-key` and `cluster-secret`. Without one, the chart makes them, and keeps them on upgrades.
existingSecret: ""

# Any setting of `sandlot server`, by the name of its flag. A batch uses those that it shares with the server.
settings:
  listen: 0.0.0.0:7420
  max-sandboxes: 256
  shutdown-grace: 30
  slots: "off"

# Names that clients call the server by, besides the Service's.
allowedHosts: []
clusterDomain: cluster.local

# More variables, as in a pod: PIP_INDEX_URL, for one.
env: []

service:
  type: ClusterIP
  port: 7420
  annotations: {}

storage:
  size: 50Gi
  className: null

resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {memory: 4Gi}

# Lets only the servers reach each other's port 7421.
networkPolicy: true

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# With a claim, the release is an Indexed Job that runs `sandlot batch`, and has no servers.
batch:
  # A PersistentVolumeClaim that every shard can mount. The paths are in it.
  claim: ""
  input: jobs.jsonl
  output: results
  shards: 4
  # Pods at once; by default all.
  parallelism: null
  # A shard that is tried again runs all its requests again.
  retries: 0
  args: [--jobs, "2"]
