{{- $labels := include "trimtab.labels" "webhook" -}}
{{- $port := .Values.webhook.port | default 8443 | int -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    {{- /* A node's port has room for one replica, so with no node to spare an old one has to go first. */}}
    rollingUpdate: {maxUnavailable: {{ if .Values.webhook.hostNetwork }}1{{ else }}0{{ end }}}
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
    spec:
      serviceAccountName: trimtab-webhook
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "trimtab.pod" (dict "root" . "values" .Values.webhook "labels" $labels) | nindent 6 }}
      containers:
        - name: webhook
          args:
            - webhook
            - --namespace={{ .Release.Namespace }}
            - "--host=::"
            - --port={{ $port }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.certManager.enabled }}
            - --tls-dir=/etc/trimtab/tls
            {{- end }}
            {{- if not .Values.webhook.restartOnChange }}
            - --no-restart-on-change
            {{- end }}
            {{- if kindIs "bool" .Values.webhook.replacePods }}
            - {{ ternary "--replace-pods" "--no-replace-pods" .Values.webhook.replacePods }}
            {{- end }}
            {{- if .Values.webhook.observe }}
            - --observe
            {{- end }}
            {{- range .Values.webhook.excludedNamespaces }}
            - --exclude-namespace={{ . }}
            {{- end }}
            {{- range .Values.restartStamps }}
            - {{ printf "--restart-stamp=%s" . | quote }}
            {{- end }}
            {{- with include "trimtab.workloadKindArguments" . }}{{ . | trim | nindent 12 }}{{ end }}
          {{- include "trimtab.container" (dict "root" . "values" .Values.webhook "port" $port "scheme" "HTTPS") | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.certManager.enabled }}
            - {name: tls, mountPath: /etc/trimtab/tls, readOnly: true}
            {{- end }}
      volumes:
        # Python loads a TLS key only from a file. In memory, it never reaches the node's disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if .Values.certManager.enabled }}
        - name: tls
          secret: {secretName: trimtab-webhook-tls}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: trimtab-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    {{- $labels | nindent 4 }}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trimtab-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- $labels | nindent 6 }}
