// A whole operator: it says what a Site consists of, and Trimtab keeps that true.
//
//	kubectl apply -f crd.yaml
//	go run .
//	kubectl apply -f site.yaml
package main

import (
	"context"
	"encoding/json"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	siteKind   = schema.GroupVersionKind{Group: "example.trimtab.dev", Version: "v1", Kind: "Site"}
	renderKind = schema.GroupVersionKind{Group: "trimtab.dev", Version: "v1", Kind: "Render"}
)

// Status is what a Site's status has in common with a Render's.
type Status struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

type reconciler struct{ client.Client }

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	stored := object(siteKind)
	if err := r.Get(ctx, request.NamespacedName, stored); err != nil || stored.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var site struct {
		Spec   SiteSpec `json:"spec"`
		Status Status   `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &site); err != nil {
		return ctrl.Result{}, err
	}

	render, err := r.applyRender(ctx, stored, site.Spec)
	var ready metav1.Condition
	switch {
	case err == nil:
		ready = readiness(render)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err):
		// The stored Render may still be ready, but it describes an earlier Site.
		ready = metav1.Condition{Status: metav1.ConditionFalse, Reason: "RenderRefused", Message: err.Error()}
	default:
		return ctrl.Result{}, err
	}

	ready.Type, ready.ObservedGeneration = "Ready", stored.GetGeneration()
	if meta.SetStatusCondition(&site.Status.Conditions, ready) {
		stored.Object["status"] = Status{stored.GetGeneration(), site.Status.Conditions}
		if err := r.Status().Update(ctx, stored); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, err
}

// applyRender sends the whole Render on every reconcile. One that is unchanged is not stored again.
func (r reconciler) applyRender(
	ctx context.Context, site *unstructured.Unstructured, spec SiteSpec,
) (*unstructured.Unstructured, error) {
	render := object(renderKind)
	render.SetName(site.GetName())
	render.SetNamespace(site.GetNamespace())
	render.SetAnnotations(map[string]string{"trimtab.dev/restart-on-change": "true"})
	owner := metav1.NewControllerRef(site, siteKind)
	owner.BlockOwnerDeletion = nil // it would need a right on sites/finalizers
	render.SetOwnerReferences([]metav1.OwnerReference{*owner})
	render.Object["spec"] = map[string]any{
		"resources": resources(site.GetName(), site.GetNamespace(), spec),
	}

	body, err := json.Marshal(render)
	if err != nil {
		return nil, err
	}
	apply := client.RawPatch(types.ApplyPatchType, body)
	return render, r.Patch(ctx, render, apply, client.FieldOwner("site-operator"), client.ForceOwnership)
}

// readiness believes a status only if it describes the Render's present generation.
func readiness(stored *unstructured.Unstructured) metav1.Condition {
	var render struct {
		Status Status `json:"status"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &render)
	ready := meta.FindStatusCondition(render.Status.Conditions, "Ready")
	if err != nil || ready == nil || render.Status.ObservedGeneration != stored.GetGeneration() {
		return metav1.Condition{
			Status:  metav1.ConditionUnknown,
			Reason:  "Unobserved",
			Message: "Trimtab has not seen this generation yet.",
		}
	}
	return *ready
}

func object(kind schema.GroupVersionKind) *unstructured.Unstructured {
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(kind)
	return empty
}

func run() error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(object(siteKind)).
		Owns(object(renderKind)).
		Complete(reconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	ctrl.SetLogger(klog.Background())
	if err := run(); err != nil {
		ctrl.Log.Error(err, "cannot run")
		os.Exit(1)
	}
}
