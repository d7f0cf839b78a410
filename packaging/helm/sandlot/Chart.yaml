apiVersion: v2
name: sandlot
description: A code-execution sandbox for AI agents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
