// Argo CD's sync and diff library, set up as its application controller sets it up for an Application that prunes.
//
// Standard input holds one Application, and standard output gets the outcome. Nothing is fetched or built, and no
// Application is stored. The cluster is that of KUBECONFIG.
//
// This is a module of its own, because the library needs all of k8s.io at one exact version.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/argoproj/argo-cd/gitops-engine/pkg/cache"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/diff"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/engine"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/sync"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/sync/common"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/utils/kube"
	"github.com/argoproj/argo-cd/gitops-engine/pkg/utils/tracing"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	fieldManager = "argocd-controller"
	trackingID   = "argocd.argoproj.io/tracking-id"
	instance     = "app.kubernetes.io/instance"
)

type application struct {
	Namespace, Name string
	Objects         []*unstructured.Unstructured
	// Sync asks for a sync. Without it, Git and the cluster are only compared.
	Sync bool
	// ServerSideApply is the sync option. ServerSideDiff is the compare option.
	ServerSideApply, ServerSideDiff bool
	// TrackByLabel is the default before Argo CD 3.0. Without it, objects are tracked by annotation.
	TrackByLabel bool
}

type outcome struct {
	// Results of the sync are by KIND/NAME: Synced, SyncFailed, Pruned or PruneSkipped.
	Results  map[string]common.ResultCode `json:"results"`
	Messages []string                     `json:"messages"`
	// Differences are those that make the Application OutOfSync, by KIND/NAME: the live and the predicted object.
	Differences map[string][2]json.RawMessage `json:"differences"`
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// trackingIDOf is what Argo CD writes on each object. An object whose annotation names another is not tracked.
func (app application) trackingIDOf(obj *unstructured.Unstructured) string {
	key := kube.GetResourceKey(obj)
	return fmt.Sprintf("%s:%s/%s:%s/%s", app.Name, key.Group, key.Kind, key.Namespace, key.Name)
}

// mark says where in an object's metadata the Application puts its mark, and what that is.
func (app application) mark(obj *unstructured.Unstructured) (path []string, value string) {
	if app.TrackByLabel {
		return []string{"metadata", "labels", instance}, app.Name
	}
	return []string{"metadata", "annotations", trackingID}, app.trackingIDOf(obj)
}

func isTracked(resource *cache.Resource) bool { return resource.Info == true }

func (app application) watch(config *rest.Config) cache.ClusterCache {
	cluster := cache.NewClusterCache(config,
		cache.SetLogr(logr.Discard()),
		cache.SetNamespaces([]string{app.Namespace}),
		cache.SetPopulateResourceInfoHandler(func(obj *unstructured.Unstructured, _ bool) (any, bool) {
			path, value := app.mark(obj)
			found, _, _ := unstructured.NestedString(obj.Object, path...)
			tracked := found == value
			return tracked, tracked
		}),
	)
	check(cluster.EnsureSynced())
	return cluster
}

func (app application) sync(config *rest.Config, cluster cache.ClusterCache) []common.ResourceSyncResult {
	background := metav1.DeletePropagationBackground
	return must(engine.NewEngine(config, cluster, engine.WithLogr(logr.Discard())).Sync(
		context.Background(), app.Objects, isTracked, "HEAD", app.Namespace,
		sync.WithLogr(logr.Discard()),
		sync.WithPrune(true),
		sync.WithPrunePropagationPolicy(&background),
		sync.WithServerSideApply(app.ServerSideApply),
		sync.WithServerSideApplyManager(fieldManager),
	))
}

func (app application) compare(config *rest.Config, cluster cache.ClusterCache) map[string][2]json.RawMessage {
	kubectl := kube.KubectlCmd{Log: logr.Discard(), Tracer: tracing.NopTracer{}}
	applier, cleanup, err := kubectl.ManageServerSideDiffDryRuns(config)
	check(err)
	defer cleanup()
	live := must(cluster.GetManagedLiveObjs(app.Objects, isTracked))
	pairs := sync.Reconcile(app.Objects, live, app.Namespace, cluster)
	results := must(diff.DiffArray(pairs.Target, pairs.Live,
		diff.WithLogr(logr.Discard()),
		diff.WithManager(fieldManager),
		diff.WithGVKParser(cluster.GetGVKParser()),
		diff.WithStructuredMergeDiff(app.ServerSideApply),
		diff.WithServerSideDiff(app.ServerSideDiff),
		diff.WithServerSideDryRunner(diff.NewK8sServerSideDryRunner(applier)),
	))
	differences := map[string][2]json.RawMessage{}
	for i, result := range results.Diffs {
		obj := pairs.Target[i]
		if obj == nil {
			obj = pairs.Live[i]
		}
		if result.Modified || pairs.Target[i] == nil || pairs.Live[i] == nil {
			differences[obj.GetKind()+"/"+obj.GetName()] = [2]json.RawMessage{result.NormalizedLive, result.PredictedLive}
		}
	}
	return differences
}

func main() {
	var app application
	check(json.NewDecoder(os.Stdin).Decode(&app))
	for _, obj := range app.Objects {
		obj.SetNamespace(app.Namespace)
		path, value := app.mark(obj)
		check(unstructured.SetNestedField(obj.Object, value, path...))
	}
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.QPS = -1
	config.UserAgent = fieldManager
	config.WarningHandler = rest.NoWarnings{}
	cluster := app.watch(config)

	result := outcome{Results: map[string]common.ResultCode{}}
	if app.Sync {
		for _, each := range app.sync(config, cluster) {
			result.Results[each.ResourceKey.Kind+"/"+each.ResourceKey.Name] = each.Status
			result.Messages = append(result.Messages, strings.TrimSpace(each.Message))
		}
	} else {
		result.Differences = app.compare(config, cluster)
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}
