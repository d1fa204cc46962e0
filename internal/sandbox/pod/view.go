package pod

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

const (
	poolIndex = "pool"
	// writeMemory bounds the trust in a write that the watch never confirms.
	writeMemory = time.Minute
)

// view is the provider's Pods as the watch shows them, plus its own writes that the watch has yet to show.
// Without those, a pool would be filled twice and a warm Pod offered to two sessions.
type view struct {
	informer  cache.SharedIndexInformer
	namespace string

	mu     sync.Mutex
	writes map[string]write
}

type write struct {
	pod *facts
	at  time.Time
}

func newView(api cache.Getter, options Options) *view {
	source := cache.NewFilteredListWatchFromClient(api, "pods", options.Namespace, func(list *metav1.ListOptions) {
		list.LabelSelector = options.ownLabels().String()
	})
	indexers := cache.Indexers{poolIndex: func(object any) ([]string, error) {
		if pod := object.(*facts); pod.warm() {
			return []string{pod.class}, nil
		}
		return nil, nil
	}}
	return &view{informer: cache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, indexers), namespace: options.Namespace, writes: map[string]write{}}
}

// start returns once the Pods that exist are known. From then until ctx ends, notice hears of each change.
func (v *view) start(ctx context.Context, notice func(before, after *facts)) error {
	err := v.informer.SetTransform(func(object any) (any, error) {
		if pod, ok := object.(*corev1.Pod); ok {
			return factsOf(pod), nil
		}
		return object, nil
	})
	if err != nil {
		return err
	}
	_, err = v.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, existed bool) {
			if !existed {
				notice(nil, object.(*facts))
			}
		},
		UpdateFunc: func(before, after any) { notice(before.(*facts), after.(*facts)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			v.forget(object.(*facts).Name)
			notice(object.(*facts), nil)
		},
	})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	giveUp := time.AfterFunc(apiTimeout, stop)
	go v.informer.RunWithContext(running)
	if !cache.WaitForCacheSync(running.Done(), v.informer.HasSynced) || !giveUp.Stop() {
		return errors.New("the API server did not list them in time")
	}
	return nil
}

// wrote records the outcome of a write.
func (v *view) wrote(pod *facts) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writes[pod.Name] = write{pod, time.Now()}
}

func (v *view) forget(name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.writes, name)
}

// reserve takes a warm Pod out of its pool for one caller, who goes on to claim or delete it.
func (v *view) reserve(pod *facts) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if w, ok := v.writes[pod.Name]; ok && w.pod.stage() > 0 {
		return false
	}
	taken := *pod
	taken.Labels = maps.Clone(pod.Labels)
	delete(taken.Labels, labelWarm)
	v.writes[pod.Name] = write{&taken, time.Now()}
	return true
}

// confirmed returns a Pod as the watch shows it, or nil if the watch does not, or lags behind a write.
func (v *view) confirmed(name string) *facts {
	v.mu.Lock()
	defer v.mu.Unlock()
	pod := v.watched(name)
	if w, ok := v.writes[name]; ok && pod != nil && pod.stage() < w.pod.stage() {
		return nil
	}
	return pod
}

func (v *view) watched(name string) *facts {
	object, _, _ := v.informer.GetStore().GetByKey(v.namespace + "/" + name) // a store in memory has no errors
	pod, _ := object.(*facts)
	return pod
}

func (v *view) all() []*facts {
	return v.merge(v.informer.GetStore().List, func(*facts) bool { return true })
}

// pool returns the warm Pods of a class that are not being deleted.
func (v *view) pool(class string) []*facts {
	return v.merge(func() []any {
		objects, _ := v.informer.GetIndexer().ByIndex(poolIndex, class) // the index exists
		return objects
	}, func(pod *facts) bool { return pod.stage() == 0 && pod.class == class })
}

// merge lays the writes over what list returns, after dropping those that the watch has caught up with.
func (v *view) merge(list func() []any, keep func(*facts) bool) []*facts {
	v.mu.Lock()
	defer v.mu.Unlock()
	var pods []*facts
	for name, w := range v.writes {
		if seen := v.watched(name); seen != nil && seen.stage() >= w.pod.stage() || time.Since(w.at) > writeMemory {
			delete(v.writes, name)
		} else if keep(w.pod) {
			pods = append(pods, w.pod)
		}
	}
	for _, object := range list() {
		pod := object.(*facts)
		if _, newer := v.writes[pod.Name]; !newer && keep(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}
