{{/* What the servers' pods and the follower's have in common. */}}
{{- define "rxhash.podAccess" -}}
automountServiceAccountToken: false
# Service links are variables named RXHASH_*, which the programs read as settings.
enableServiceLinks: false
imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 2 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "rxhash.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default (print .Chart.AppVersion (ternary "-cuda" "" (gt (int .Values.gpu.count) 0))) }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "rxhash.containerAccess" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  {{- if .Values.tls.existingSecret }}
  - {name: tls, mountPath: /etc/rxhash/tls, readOnly: true}
  {{- end }}
  {{- if .Values.tokens.existingSecret }}
  - {name: tokens, mountPath: /etc/rxhash/tokens, readOnly: true}
  {{- end }}
{{- end }}

{{/* A server's pod. Takes a list of the chart's context and whether the pod serves the HTTP API. */}}
{{- define "rxhash.pod" -}}
{{- $http := last . }}
{{- with first . }}
{{- $tls := .Values.tls.existingSecret }}
{{- $tokens := .Values.tokens.existingSecret }}
{{- $gpu := gt (int .Values.gpu.count) 0 }}
{{- $component := ternary (dict "app.kubernetes.io/component" "http") dict $http }}
{{- if not (or $tls .Values.allowInsecure) }}
{{- $danger := ternary "tokens would cross the network in the clear" "anyone in the cluster could call rxhashd" (not (empty $tokens)) }}
{{- fail (print $danger ": set tls.existingSecret, or else allowInsecure=true") }}
{{- end }}
{{- if and .Values.tls.requireClientCertificate (not $tls) }}
{{- fail "tls.requireClientCertificate needs tls.existingSecret" }}
{{- end }}
{{- if and (.Values.pool).enabled (not .Values.allowInsecure) }}
{{- fail "the pool's protocol has neither TLS nor tokens: pool.enabled needs allowInsecure=true" }}
{{- end }}
{{- if and (gt (int .Values.replicaCount) 1) (regexMatch "--http-listen|RXHASH_HTTP_LISTEN" (toJson (list .Values.extraArgs .Values.extraEnv))) }}
{{- fail "the HTTP API keeps its seed in one process: set http.enabled=true, or json.enabled=true, in place of --http-listen" }}
{{- end }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- /* Kubernetes refuses a request above its limit, which lowering only the limit would leave. */}}
{{- $limit := ($resources.limits | default dict).memory }}
{{- $request := ($resources.requests | default dict).memory }}
{{- if and $limit $request (gt (include "rxhash.mebibytes" $request | int) (include "rxhash.mebibytes" $limit | int)) }}
{{- $_ := set $resources.requests "memory" $limit }}
{{- end }}
{{- if $gpu }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resourceName .Values.gpu.count)) }}
{{- end -}}
metadata:
  labels: {{- merge (include "rxhash.labels" . | fromYaml) $component .Values.podLabels | toYaml | nindent 4 }}
  annotations: {{- toYaml .Values.podAnnotations | nindent 4 }}
spec:
  {{- include "rxhash.podAccess" . | nindent 2 }}
  terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 15 }}
  {{- with .Values.gpu.runtimeClassName }}
  runtimeClassName: {{ . | quote }}
  {{- end }}
  nodeSelector: {{- toYaml .Values.nodeSelector | nindent 4 }}
  tolerations: {{- toYaml .Values.tolerations | nindent 4 }}
  affinity: {{- toYaml .Values.affinity | nindent 4 }}
  containers:
    - name: rxhashd
      {{- include "rxhash.image" . | nindent 6 }}
      args:
        - --listen=[::]:39094
        - --metrics-listen=[::]:39095
        {{- if or $http (.Values.json).enabled }}
        - --http-listen=[::]:39093
        {{- end }}
        {{- if and (.Values.json).enabled (not $http) }}
        - --http-algorithm=off
        {{- end }}
        {{- if (.Values.pool).enabled }}
        - --pool-listen=[::]:2222
        {{- end }}
        - --backend={{ ternary "both" "cpu" $gpu }}
        {{- with include "rxhash.hostMemory" . }}
        - --host-memory={{ . }}
        {{- end }}
        - --drain-delay={{ .Values.drain.delaySeconds }}s
        - --drain-timeout={{ .Values.drain.timeoutSeconds }}s
        - --log-format={{ .Values.logFormat }}
        {{- if $tls }}
        - --tls-cert=/etc/rxhash/tls/tls.crt
        - --tls-key=/etc/rxhash/tls/tls.key
        {{- end }}
        {{- if .Values.tls.requireClientCertificate }}
        - --tls-client-ca=/etc/rxhash/tls/ca.crt
        {{- end }}
        {{- if $tokens }}
        - --token-file=/etc/rxhash/tokens/{{ .Values.tokens.key }}
        {{- end }}
        {{- if .Values.allowInsecure }}
        - --allow-insecure
        {{- end }}
        {{- if .Values.gpu.exitOnLoss }}
        - --exit-on-device-loss
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ . | quote }}
        {{- end }}
      env: {{- toYaml (.Values.extraEnv | default list) | nindent 8 }}
      ports:
        - {name: grpc, containerPort: 39094}
        - {name: metrics, containerPort: 39095}
        {{- if $http }}
        - {name: seeded-http, containerPort: 39093}
        {{- else if (.Values.json).enabled }}
        - {name: json, containerPort: 39093}
        {{- end }}
        {{- if (.Values.pool).enabled }}
        - {name: pool, containerPort: 2222}
        {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 2
      resources: {{- toYaml $resources | nindent 8 }}
      {{- include "rxhash.containerAccess" . | nindent 6 }}
  volumes:
    {{- if $tls }}
    - name: tls
      secret: {secretName: {{ $tls | quote }}, defaultMode: 0440}
    {{- end }}
    {{- if $tokens }}
    - name: tokens
      secret: {secretName: {{ $tokens | quote }}, defaultMode: 0440}
    {{- end }}
{{- end }}
{{- end }}
