package kubeapi

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
)

// Followed is the latest that is known of one Pod.
type Followed struct {
	stop func()

	mutex sync.Mutex
	pod   *core.Pod
	gone  bool
	err   error
	// changed is closed, and replaced, at each change.
	changed chan struct{}
}

// Follow watches for the one Pod that a query selects, which need not exist yet. The caller must call Stop.
func (c *Client) Follow(namespace string, query url.Values, known *core.Pod) *Followed {
	ctx, stop := context.WithCancel(context.Background())
	f := &Followed{stop: stop, pod: known, changed: make(chan struct{})}
	go func() {
		// A watch ends now and then, and so may the server.
		const mostFailures = 10
		for failures := 0; ctx.Err() == nil; time.Sleep(time.Duration(1+failures) * time.Second / 4) {
			err := c.listAndWatch(ctx, Pods(namespace), query, f)
			failures++
			if err == nil {
				failures = 0
			} else if failures == mostFailures {
				f.change(func() { f.err = err })
				return
			}
		}
	}()
	return f
}

func (c *Client) listAndWatch(ctx context.Context, pods Resource, query url.Values, f *Followed) error {
	var listed *core.Pod
	version, err := List(ctx, c, pods, query, func(pod *core.Pod) { listed = pod })
	if err != nil {
		return err
	}
	f.change(func() {
		f.gone = listed == nil && f.pod != nil
		if listed != nil {
			f.pod = listed
		}
	})
	watching := url.Values{"watch": {"1"}, "resourceVersion": {version}}
	maps.Copy(watching, query)
	address := c.base.JoinPath(pods.Path())
	address.RawQuery = watching.Encode()
	// A connection can die without a word.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	answer, err := c.http.Do(request)
	if err != nil {
		return nil // the next list says what is wrong
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusForbidden {
		return pods.MissingRight("watch")
	}
	for events := json.NewDecoder(answer.Body); ; {
		var event struct {
			Type   string
			Object *core.Pod
		}
		if err := events.Decode(&event); err != nil || event.Object == nil || event.Object.Kind != "Pod" {
			return nil // as above
		}
		f.change(func() { f.pod, f.gone = event.Object, event.Type == "DELETED" })
	}
}

func (f *Followed) change(apply func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	apply()
	close(f.changed)
	f.changed = make(chan struct{})
}

// Await returns the Pod once done is true of it. That is asked at each change, and every second. The Pod is nil until
// there is one, and one that has gone stays as it last was.
func (f *Followed) Await(ctx context.Context, done func(pod *core.Pod, gone bool) bool) (*core.Pod, error) {
	for {
		f.mutex.Lock()
		pod, gone, err, changed := f.pod, f.gone, f.err, f.changed
		f.mutex.Unlock()
		if done(pod, gone) {
			return pod, nil
		} else if err != nil {
			return pod, err
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return pod, context.Cause(ctx)
		}
	}
}

// Stop ends the watch.
func (f *Followed) Stop() { f.stop() }
