{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "trimtab.labels" "monitoring" | fromYaml) .Values.monitoring.labels | toYaml }}
{{- $groups := list }}
{{- range (.Files.Get "alerts.yaml" | fromYaml).groups }}
{{- if or $.Values.controller.enabled (ne .name "trimtab-controller") }}
{{- $groups = append $groups . }}
{{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: trimtab
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  # Each shard is a job of its own.
  jobLabel: app.kubernetes.io/instance
  podMetricsEndpoints:
    - port: http
    # The webhook's certificate is for its Service and from a private CA. A scrape sends no credentials.
    - {port: https, scheme: https, tlsConfig: {insecureSkipVerify: true}}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: trimtab
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trimtab-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- /* Grafana's sidecar loads ConfigMaps with this label. */}}
    {{- merge (fromYaml $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  trimtab.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
