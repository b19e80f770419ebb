package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Refusal is any answer but success or a missing right. Its message has been through Clean.
type Refusal struct {
	Code    int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// IsNotFound reports whether the server said that something does not exist.
func IsNotFound(err error) bool {
	refusal, is := errors.AsType[*Refusal](err)
	return is && refusal.Code == http.StatusNotFound
}

// call decodes the answer into a value, unless that is nil.
func (c *Client) call(ctx context.Context, verb string, resource Resource, request Request, into any,
	private ...string,
) ([]byte, error) {
	response, err := c.Do(ctx, request)
	switch {
	case err != nil:
		return nil, err
	case response.Code == http.StatusForbidden &&
		strings.Contains(response.Status.Message, " cannot "+verb+" resource"):
		return nil, resource.MissingRight(verb)
	case !response.OK() && response.Code != http.StatusAccepted:
		return nil, &Refusal{response.Code, c.Clean(response.Status.Message, private...)}
	case into != nil:
		if err := json.Unmarshal(response.Body, into); err != nil {
			return nil, fmt.Errorf("what came back from %s is not one of its %s", c.Server, resource.Plural)
		}
	}
	return response.Body, nil
}

// DryRun is a query for Create.
var DryRun = url.Values{"dryRun": {"All"}}

// Create returns the object as the server stored it. No error holds one of the private values.
func Create[T any](ctx context.Context, c *Client, resource Resource, object *T, query url.Values,
	private ...string,
) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	stored := new(T)
	request := Request{Method: http.MethodPost, Path: resource.Path(), Query: query, Body: body}
	_, err = c.call(ctx, "create", resource, request, stored, private...)
	return stored, err
}

// List calls each for one object after another. It holds only one page at a time, and returns the list's version.
func List[T any](ctx context.Context, c *Client, resource Resource, query url.Values, each func(*T)) (string, error) {
	paged := url.Values{"limit": {"250"}}
	maps.Copy(paged, query)
	for {
		var page struct {
			Metadata meta.ListMeta
			Items    []*T
		}
		request := Request{Method: http.MethodGet, Path: resource.Path(), Query: paged}
		if _, err := c.call(ctx, "list", resource, request, &page); err != nil {
			return "", err
		}
		for _, item := range page.Items {
			each(item)
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		paged.Set("continue", page.Metadata.Continue)
	}
}

// Delete also has what the object owns deleted. One that has gone already is no error.
func (c *Client) Delete(ctx context.Context, resource Resource, name string) error {
	query := url.Values{"propagationPolicy": {"Background"}}
	request := Request{Method: http.MethodDelete, Path: resource.Path(url.PathEscape(name)), Query: query}
	if _, err := c.call(ctx, "delete", resource, request, nil); !IsNotFound(err) {
		return err
	}
	return nil
}

// Log returns what a Pod's one container has printed.
func (c *Client) Log(ctx context.Context, namespace, pod string) ([]byte, error) {
	request := Request{
		Method: http.MethodGet, Path: Pods(namespace).Path(url.PathEscape(pod), "log"),
		Query: url.Values{"limitBytes": {fmt.Sprint(16 << 20)}},
	}
	return c.call(ctx, "get", Resource{Plural: "pods/log", Namespace: namespace}, request, nil)
}

// Pods returns those of a namespace.
func Pods(namespace string) Resource { return Resource{"v1", "pods", namespace} }

// Jobs returns those of a namespace.
func Jobs(namespace string) Resource { return Resource{"batch/v1", "jobs", namespace} }
