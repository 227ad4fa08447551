{{- if .Values.controller.enabled }}
{{- $seen := dict }}
{{- range $index, $shard := .Values.controller.shards | default (list dict) }}
{{- $name := list "trimtab-controller" $shard.name | compact | join "-" }}
{{- if hasKey $seen $name }}
{{- fail (printf "controller.shards: two are named %s. Give each a name of its own." $shard.name) }}
{{- end }}
{{- $_ := set $seen $name true }}
{{- $labels := printf "%s\napp.kubernetes.io/instance: %s" (include "trimtab.labels" "controller") $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ $.Values.controller.replicas }}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
    spec:
      serviceAccountName: trimtab-controller
      {{- include "trimtab.pod" (dict "root" $ "values" $.Values.controller "labels" $labels) | nindent 6 }}
      containers:
        - name: controller
          args:
            - controller
            - --namespace={{ $.Release.Namespace }}
            - "--host=::"
            - --log-level={{ $.Values.logLevel }}
            {{- if hasKey $.Values.controller "history" }}{{/* --reuse-values brings no new default */}}
            - --history={{ $.Values.controller.history }}
            {{- end }}
            {{- if $.Values.controller.requireServiceAccount }}
            - --require-service-account
            {{- end }}
            {{- range $.Values.restartStamps }}
            - {{ printf "--restart-stamp=%s" . | quote }}
            {{- end }}
            {{- with include "trimtab.workloadKindArguments" $ }}{{ . | trim | nindent 12 }}{{ end }}
            {{- range slice ($.Values.controller.shards | default list) 0 $index }}
            - {{ printf "--earlier-shard=%s@%s" (.selector | default "") (join "," .namespaces) | quote }}
            {{- end }}
            {{- with $shard.name }}
            - --shard={{ . }}
            {{- end }}
            {{- with $shard.selector }}
            - {{ printf "--selector=%s" . | quote }}
            {{- end }}
            {{- range $shard.namespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
          {{- include "trimtab.container" (dict "root" $ "values" $.Values.controller "port" 8080 "scheme" "HTTP") | nindent 10 }}
{{- end }}
{{- end }}
