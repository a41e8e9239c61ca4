replicaCount: 2

image:
  # No image is published: build deploy/docker/Dockerfile and push it to a registry of your own.
  repository: rxhash
  # Empty means the chart's appVersion, with "-cuda" added when gpu.count is above 0.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

gpu:
  # GPUs for each pod. Above 0, a pod uses them and its CPU, and exits if it can use none of them.
  count: 0
  resourceName: nvidia.com/gpu
  runtimeClassName: ""
  # Restart a pod that loses any of its GPUs. Otherwise it goes on until it has lost them all.
  exitOnLoss: false

# Either tls.existingSecret or allowInsecure must be set. Without TLS, tokens cross the cluster's network in the clear.
tls:
  # A Secret with tls.crt and tls.key.
  existingSecret: ""
  # Accept only clients whose certificate was signed by the Secret's ca.crt.
  requireClientCertificate: false
tokens:
  # A Secret that holds a token file under this key. Its lines may have names and rights: TOKEN name=pool-a may=verify
  existingSecret: ""
  key: tokens
allowInsecure: false

# The budget for keys, such as 5GiB. Empty means the memory limit (or else the request) less 1 GiB, and at least half
# of it. These resources hold two keys in fast mode on the CPU.
hostMemory: ""
resources:
  requests:
    cpu: "4"
    memory: 6Gi
  limits:
    cpu: "4"
    memory: 6Gi

drain:
  # A stopping pod goes on serving for this long, while its address leaves the Services.
  delaySeconds: 5
  timeoutSeconds: 25

logFormat: json
# More flags for rxhashd, such as ["--gpu-memory=20GiB"].
extraArgs: []
# More variables, as a container's env has them. A flag that the chart sets overrides its variable.
extraEnv: []

# The HTTP API of randomx-service, on port 39093. It keeps its seed in one process, so just one of the pods serves it.
http:
  enabled: false
# /v1/hash, /v1/verify and /json_rpc on every pod, at port 39096 of the Service that is not headless.
json:
  enabled: false
# MoneroOcean's verifier protocol on every pod, at port 2222. It has neither TLS nor tokens, and needs allowInsecure.
pool:
  enabled: false

# A pod that keeps a node's current, next and previous key warm on every server.
follow:
  # monerod's RPC address, such as http://monerod:18089. Empty means no such pod.
  node: ""
  # A Secret that holds the node's USER:PASSWORD under the key "login".
  loginSecret: ""
  # fast pins the datasets of the current and the next key, which takes 5GiB. The others pin only caches.
  mode: auto
  tls:
    # A Secret with the ca.crt that signed the servers' certificate and, if they require one, the follower's own tls.crt
    # and tls.key. Empty takes ca.crt from tls.existingSecret.
    existingSecret: ""
    # The name in the servers' certificate. Empty means RELEASE-rxhash-headless.NAMESPACE.svc.
    serverName: ""
  # More flags for "rxhash keys follow".
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 128Mi}
  nodeSelector: {}

service:
  type: ClusterIP
  annotations: {}
  # The pods listen on IPv4 and IPv6. Empty means the cluster's default; PreferDualStack gives the Services both.
  ipFamilyPolicy: ""
  ipFamilies: []

# Lets only these peers in, and nothing out: the server makes no outgoing call. Each list is a NetworkPolicy's "from".
networkPolicy:
  enabled: false
  # Every pod of the release's namespace.
  clients:
    - podSelector: {}
  # Every pod of the cluster.
  scrapers:
    - namespaceSelector: {}

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two need the Prometheus Operator. The alerts cover every release, so enable them in one.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# The dashboard, in a ConfigMap that Grafana's sidecar finds by its label.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
