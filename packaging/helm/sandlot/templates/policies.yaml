{{- if not .Values.batch.claim }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sandlot.name" . }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "sandlot.selector" . | nindent 6 }}
{{- if .Values.networkPolicy }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "sandlot.name" . }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "sandlot.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7420}]
    - ports: [{port: 7421}]
      from:
        - podSelector:
            matchLabels: {{- include "sandlot.selector" . | nindent 14 }}
{{- end }}
{{- end }}
