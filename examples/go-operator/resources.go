package main

import (
	corev1 "k8s.io/api/core/v1"
	apps "k8s.io/client-go/applyconfigurations/apps/v1"
	core "k8s.io/client-go/applyconfigurations/core/v1"
	meta "k8s.io/client-go/applyconfigurations/meta/v1"
)

// SiteSpec is the spec of crd.yaml.
type SiteSpec struct {
	Image            string                        `json:"image"`
	Replicas         int32                         `json:"replicas"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	Settings         map[string]string             `json:"settings,omitempty"`
	Port             int32                         `json:"port,omitempty"`
}

// resources says what a Site consists of. Apply configurations hold only the fields that were set, and
// know their own apiVersion and kind.
func resources(name, namespace string, spec SiteSpec) []any {
	labels := map[string]string{"app.kubernetes.io/name": "site", "app.kubernetes.io/instance": name}

	pod := core.PodSpec().WithContainers(core.Container().
		WithName("site").
		WithImage(spec.Image).
		WithEnvFrom(core.EnvFromSource().WithConfigMapRef(core.ConfigMapEnvSource().WithName(name))))
	for _, secret := range spec.ImagePullSecrets {
		pod.WithImagePullSecrets(core.LocalObjectReference().WithName(secret.Name))
	}

	all := []any{
		core.ConfigMap(name, namespace).WithLabels(labels).WithData(spec.Settings),
		apps.Deployment(name, namespace).WithLabels(labels).WithSpec(apps.DeploymentSpec().
			WithReplicas(spec.Replicas).
			WithSelector(meta.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(core.PodTemplateSpec().WithLabels(labels).WithSpec(pod))),
	}
	if spec.Port != 0 {
		all = append(all, core.Service(name, namespace).WithLabels(labels).WithSpec(core.ServiceSpec().
			WithSelector(labels).
			WithPorts(core.ServicePort().WithPort(spec.Port))))
	}
	return all
}
