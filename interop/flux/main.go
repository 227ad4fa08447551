// Flux's ssa library, set up as kustomize-controller 1.9 sets it up for a Kustomization with `prune: true`.
//
// Each line of standard input asks for one reconciliation, and gets a line of standard output when that ends.
// Nothing is fetched or built, and no Kustomization is stored. The cluster is that of KUBECONFIG.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/clusterreader"
	"github.com/fluxcd/cli-utils/pkg/kstatus/polling/engine"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
)

const (
	fieldManager = "kustomize-controller"
	group        = "kustomize.toolkit.fluxcd.io"
)

type kustomization struct {
	Namespace, Name string
	Objects         []*unstructured.Unstructured
	// Stale are those that the last revision had and this one lacks.
	Stale []*unstructured.Unstructured
	// Wait is the time-out of the health check in seconds. With none there is no check.
	Wait float64
}

type outcome struct {
	// Actions are by KIND/NAME: created, configured, unchanged, deleted or skipped.
	Actions map[string]string `json:"actions"`
	Error   string            `json:"error,omitempty"`
}

func applyOptions() ssa.ApplyOptions {
	const apply, update = metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate
	options := ssa.DefaultApplyOptions()
	options.ExclusionSelector = map[string]string{group + "/reconcile": "disabled", group + "/ssa": "Ignore"}
	options.IfNotPresentSelector = map[string]string{group + "/ssa": "IfNotPresent"}
	options.ForceSelector = map[string]string{group + "/force": "enabled"}
	options.Cleanup.Exclusions = map[string]string{group + "/ssa": "Merge"}
	options.Cleanup.Annotations = []string{"kubectl.kubernetes.io/last-applied-configuration"}
	// These names are prefixes. Flux takes over their fields, and so removes those that are not in Git.
	options.Cleanup.FieldManagers = []ssa.FieldManager{
		{Name: "kubectl", OperationType: apply},
		{Name: "kubectl", OperationType: update},
		{Name: "before-first-apply", OperationType: update},
		{Name: fieldManager, OperationType: update},
	}
	return options
}

func reconcile(manager *ssa.ResourceManager, wanted kustomization, actions map[string]string) error {
	record := func(changes *ssa.ChangeSet, err error) error {
		for _, entry := range changes.Entries {
			actions[entry.ObjMetadata.GroupKind.Kind+"/"+entry.ObjMetadata.Name] = entry.Action.String()
		}
		return err
	}
	manager.SetOwnerLabels(wanted.Objects, wanted.Name, wanted.Namespace)
	if err := normalize.UnstructuredList(wanted.Objects); err != nil {
		return err
	}
	applied, err := manager.ApplyAllStaged(context.Background(), wanted.Objects, applyOptions())
	if record(applied, err) != nil {
		return err
	}
	pruning := ssa.DefaultDeleteOptions()
	pruning.Inclusions = manager.GetOwnerLabels(wanted.Name, wanted.Namespace)
	pruning.Exclusions = map[string]string{
		group + "/prune": "disabled", group + "/reconcile": "disabled", group + "/ssa": "Ignore",
	}
	if err := record(manager.DeleteAll(context.Background(), wanted.Stale, pruning)); err != nil || wanted.Wait == 0 {
		return err
	}
	// Flux looks every five seconds. Looking more often also shows a verdict that is wrong for a moment.
	return manager.WaitForSet(applied.ToObjMetadataSet(), ssa.WaitOptions{
		Interval: 50 * time.Millisecond,
		Timeout:  time.Duration(wanted.Wait * float64(time.Second)),
		FailFast: true,
	})
}

func main() {
	concurrent := flag.Int("concurrent", 4, "how many Kustomizations are reconciled at once")
	flag.Parse()
	cluster := config.GetConfigOrDie()
	cluster.QPS = -1 // as Flux has it wherever the server has flow control
	kube, err := client.New(cluster, client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	poller := polling.NewStatusPoller(kube, kube.RESTMapper(), polling.Options{
		ClusterReaderFactory: engine.ClusterReaderFactoryFunc(clusterreader.NewDirectClusterReader),
	})
	manager := ssa.NewResourceManager(kube, poller, ssa.Owner{Field: fieldManager, Group: group})
	manager.SetConcurrency(4)

	var workers sync.WaitGroup
	var printing sync.Mutex
	queue, output := make(chan kustomization), json.NewEncoder(os.Stdout)
	for range *concurrent {
		workers.Go(func() {
			for wanted := range queue {
				result := outcome{Actions: map[string]string{}}
				if err := reconcile(manager, wanted, result.Actions); err != nil {
					result.Error = err.Error()
				}
				printing.Lock()
				output.Encode(result)
				printing.Unlock()
			}
		})
	}
	for input := json.NewDecoder(os.Stdin); ; {
		var wanted kustomization
		if err := input.Decode(&wanted); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		queue <- wanted
	}
	close(queue)
	workers.Wait()
}
