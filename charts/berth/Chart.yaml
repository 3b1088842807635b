apiVersion: v2
name: berth
description: A second scheduler for Kubernetes, with kube-scheduler's decisions, several times faster
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [scheduler]
