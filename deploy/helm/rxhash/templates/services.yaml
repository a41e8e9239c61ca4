# Balances connections, so each gRPC client stays with one pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rxhash.name" . }}
  labels: {{- include "rxhash.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  {{- include "rxhash.network" . | trim | nindent 2 }}
---
# Resolves to every ready pod, for clients that balance their own calls. Only this one carries the metrics.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rxhash.name" . }}-headless
  labels:
    {{- include "rxhash.labels" . | nindent 4 }}
    app.kubernetes.io/component: headless
spec:
  clusterIP: None
  {{- include "rxhash.network" . | trim | nindent 2 }}
    - {name: metrics, port: 39095, targetPort: metrics}
