{{- $httpPods := ternary (min 1 (int .Values.replicaCount)) 0 .Values.http.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rxhash.name" . }}
  labels: {{- include "rxhash.labels" . | nindent 4 }}
spec:
  replicas: {{ sub .Values.replicaCount $httpPods }}
  {{- if gt (int .Values.gpu.count) 0 }}
  # A surplus pod would wait for a GPU that only an old pod can free.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "rxhash.selector" . | nindent 6 }}
  template: {{- include "rxhash.pod" (list . false) | nindent 4 }}
{{- if .Values.http.enabled }}
---
# The HTTP API keeps its seed in one process, so a second pod would answer under an old one. Unlike a Deployment, this
# never runs two at once, even during an upgrade or when a node is lost. The pod serves gRPC like the others.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  # Kubernetes adds a hash to this name, in a label of at most 63 characters.
  name: {{ include "rxhash.name" . | trunc 47 | trimSuffix "-" }}-http
  labels: {{- include "rxhash.labels" . | nindent 4 }}
spec:
  replicas: {{ $httpPods }}
  serviceName: {{ include "rxhash.name" . }}-headless
  # Otherwise a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "rxhash.selector" . | nindent 6 }}
      app.kubernetes.io/component: http
  template: {{- include "rxhash.pod" (list . true) | nindent 4 }}
{{- end }}
