{{- with .Values.follow }}
{{- if .node }}
{{- $tls := $.Values.tls.existingSecret }}
{{- $tokens := $.Values.tokens.existingSecret }}
{{- $servers := printf "%s-headless.%s.svc" (include "rxhash.name" $) $.Release.Namespace }}
{{- if and $.Values.tls.requireClientCertificate (not .tls.existingSecret) }}
{{- fail "tls.requireClientCertificate needs follow.tls.existingSecret, with the follower's own certificate" }}
{{- end }}
# Keeps the node's keys warm on every ready pod. Its pins outlast a restart of its own, so one is enough.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "rxhash.name" $ }}-follow
  labels: {{- include "rxhash.labels" $ | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "rxhash.followSelector" $ | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rxhash.followSelector" $ | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
    spec:
      {{- include "rxhash.podAccess" $ | nindent 6 }}
      nodeSelector: {{- toYaml .nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $.Values.tolerations | nindent 8 }}
      containers:
        - name: follow
          {{- include "rxhash.image" $ | nindent 10 }}
          command: [rxhash, keys, follow]
          args:
            - {{ print "--node=" .node | quote }}
            - --server={{ $servers }}:39094
            - --mode={{ .mode }}
            {{- if eq $.Values.logFormat "json" }}
            - --json
            {{- end }}
            {{- if $tls }}
            - --tls-ca=/etc/rxhash/tls/ca.crt
            - {{ print "--tls-server-name=" (.tls.serverName | default $servers) | quote }}
            {{- end }}
            {{- if $.Values.tls.requireClientCertificate }}
            - --tls-cert=/etc/rxhash/tls/tls.crt
            - --tls-key=/etc/rxhash/tls/tls.key
            {{- end }}
            {{- if $tokens }}
            - --token-file=/etc/rxhash/tokens/{{ $.Values.tokens.key }}
            {{- end }}
            {{- if and $tokens (not $tls) }}
            - --allow-insecure
            {{- end }}
            {{- range .extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            # The cuda image would otherwise ask for a driver, and this pod needs no GPU.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            {{- with .loginSecret }}
            - name: RXHASH_NODE_LOGIN
              valueFrom: {secretKeyRef: {name: {{ . | quote }}, key: login}}
            {{- end }}
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "rxhash.containerAccess" $ | nindent 10 }}
      volumes:
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ .tls.existingSecret | default $tls | quote }}
            defaultMode: 0440
            {{- if not .tls.existingSecret }}
            # Not the servers' private key.
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
        {{- if $tokens }}
        - name: tokens
          secret: {secretName: {{ $tokens | quote }}, defaultMode: 0440}
        {{- end }}
{{- end }}
{{- end }}
