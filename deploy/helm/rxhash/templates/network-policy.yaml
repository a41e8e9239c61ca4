{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rxhash.name" . }}
  labels: {{- include "rxhash.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rxhash.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # An empty list gives no rule, since a rule without peers would let everyone in.
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: 39094
        {{- if $.Values.http.enabled }}
        - port: 39093
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - port: 39095
    {{- end }}
{{- end }}
