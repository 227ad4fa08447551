// Two webhooks on controller-runtime that put back a restart stamp that a Deployment's update drops.
//
// Usage: webhook HOST PORT, in a folder that holds tls.crt and tls.key
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"strconv"

	"github.com/go-logr/logr"
	"gomodules.xyz/jsonpatch/v2"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const stamp = "kubectl.kubernetes.io/restartedAt"

var decoder = admission.NewDecoder(scheme.Scheme)

// keep gives the written Deployment the stamp of the stored one, and says whether that was a change.
func keep(request admission.Request, written *appsv1.Deployment) (bool, error) {
	if written.Spec.Template.Annotations[stamp] != "" || len(request.OldObject.Raw) == 0 {
		return false, nil
	}
	var stored appsv1.Deployment
	err := decoder.DecodeRaw(request.OldObject, &stored)
	value := stored.Spec.Template.Annotations[stamp]
	if value != "" {
		metav1.SetMetaDataAnnotation(&written.Spec.Template.ObjectMeta, stamp, value)
	}
	return value != "", err
}

// defaulter is the form that Kubebuilder scaffolds: it changes the object, and the library finds the patch.
type defaulter struct{}

func (defaulter) Default(ctx context.Context, written *appsv1.Deployment) error {
	request, err := admission.RequestFromContext(ctx)
	if err == nil {
		_, err = keep(request, written)
	}
	return err
}

// handle writes its own patch, which spares it encoding the object and comparing the two.
func handle(_ context.Context, request admission.Request) admission.Response {
	var written appsv1.Deployment
	if err := decoder.Decode(request, &written); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	changed, err := keep(request, &written)
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if !changed {
		return admission.Allowed("")
	}
	annotations := written.Spec.Template.Annotations
	return admission.Patched("", jsonpatch.NewOperation("add", "/spec/template/metadata/annotations", annotations))
}

func main() {
	port, err := strconv.Atoi(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	runtimelog.SetLogger(logr.Discard())
	server := webhook.NewServer(webhook.Options{Host: os.Args[1], Port: port, CertDir: "."})
	server.Register("/defaulter", admission.WithDefaulter[*appsv1.Deployment](scheme.Scheme, defaulter{}))
	server.Register("/handler", &admission.Webhook{Handler: admission.HandlerFunc(handle)})
	log.Fatal(server.Start(context.Background()))
}
