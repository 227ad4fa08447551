{{/* The custom kinds of workload, as a JSON list: those of kinds/custom_workloads.py, and the value workloadKinds. */}}
{{- define "trimtab.workloadKinds" -}}
{{- $kinds := list (dict "group" "argoproj.io" "resource" "rollouts") -}}
{{- range list "clonesets" "statefulsets" "daemonsets" -}}
{{- $kinds = append $kinds (dict "group" "apps.kruise.io" "resource" .) -}}
{{- end -}}
{{- concat $kinds (.Values.workloadKinds | default list) | toJson -}}
{{- end }}

{{/* The webhook's rules for them. A rule for a kind that the cluster lacks matches nothing. */}}
{{- define "trimtab.workloadKindRules" -}}
{{- range include "trimtab.workloadKinds" . | fromJsonArray }}
- {apiGroups: [{{ .group }}], apiVersions: ["*"], resources: [{{ .resource }}], operations: [CREATE, UPDATE, DELETE]}
{{- end }}
{{- end }}

{{/* The arguments that tell the webhook and the controller of the added kinds. */}}
{{- define "trimtab.workloadKindArguments" -}}
{{- range .Values.workloadKinds }}
- --workload-kind={{ .kind }}:{{ .resource }}.{{ .group }}:{{ .template | default "spec.template" }}{{ with .restartAt }}:{{ . }}{{ end }}
{{- end }}
{{- end }}
