// Package kubeapi talks to a Kubernetes API server in plain JSON. Start with New.
package kubeapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/bounded"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	// requestTimeout is the API server's own.
	requestTimeout = time.Minute
	// busyTimeout is for how long one request is sent again to a server that says it has too many.
	busyTimeout   = 2 * time.Minute
	largestAnswer = 64 << 20
)

// Client is one cluster, and one user of it.
type Client struct {
	// Server is the address, with no password. Namespace is the kubeconfig's.
	Server, Namespace string

	base   *url.URL
	http   *http.Client
	config *rest.Config

	mutex   sync.Mutex
	secrets []string
}

func (c *Client) keepSecret(secrets ...string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, secret := range secrets {
		if !slices.Contains(c.secrets, secret) {
			c.secrets = append(c.secrets, secret)
		}
	}
}

// Clean makes what a server or a library said fit to print: no credential, none of the private values, and one line.
func (c *Client) Clean(text string, private ...string) string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	text = safetext.Redact(text, slices.Concat(c.secrets, private))
	return safetext.Shorten(strings.Join(strings.Fields(text), " "), 600)
}

// Request is one call of the API.
type Request struct {
	Method, Path string
	Query        url.Values
	// Body is JSON. That of a PATCH is a merge patch.
	Body []byte
}

// Response is the server's answer. Its texts have not been through Clean.
type Response struct {
	Code int
	Body []byte
	// Status says why a request failed.
	Status   meta.Status
	Warnings []string

	retryAfter time.Duration
}

// OK reports whether the request was carried out.
func (r *Response) OK() bool { return r.Code == http.StatusOK || r.Code == http.StatusCreated }

// Do returns an error only if the server gave no answer to the request itself.
func (c *Client) Do(ctx context.Context, request Request) (*Response, error) {
	for giveUp := time.Now().Add(busyTimeout); time.Now().Before(giveUp); {
		response, err := c.once(ctx, request)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, verdict.HostCannot("cannot reach the cluster at "+c.Server+": "+c.Clean(err.Error()),
				"make `kubectl get pods` work from here first")
		case response.Code == http.StatusUnauthorized:
			return nil, verdict.HostCannot(
				"the cluster at "+c.Server+" refused the credentials, which may have expired",
				"log in again, or put a new token in the kubeconfig")
		case response.Code != http.StatusTooManyRequests:
			return response, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(response.retryAfter):
		}
	}
	return nil, verdict.HostCannot(
		fmt.Sprintf("the cluster at %s has had too many requests for %s", c.Server, busyTimeout), "try again later")
}

func (c *Client) once(ctx context.Context, request Request) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	address := c.base.JoinPath(request.Path)
	address.RawQuery = request.Query.Encode()
	sent, err := http.NewRequestWithContext(ctx, request.Method, address.String(), bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	sent.Header.Set("Accept", "application/json")
	sent.Header.Set("Content-Type", "application/json")
	if request.Method == http.MethodPatch {
		sent.Header.Set("Content-Type", "application/merge-patch+json")
	}
	// A credential plugin runs inside the request, and heeds no context.
	return bounded.Call(ctx, func() (*Response, error) {
		answer, err := c.http.Do(sent)
		if failure, is := err.(*url.Error); is { //nolint:errorlint // Do returns one directly
			return nil, failure.Err
		}
		defer answer.Body.Close()
		return responseOf(answer)
	})
}

func responseOf(answer *http.Response) (*Response, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, answer.Body, largestAnswer))
	response := &Response{Code: answer.StatusCode, Body: body}
	if !response.OK() {
		_ = json.Unmarshal(body, &response.Status) // a proxy's page leaves it empty
		response.Status.Message = cmp.Or(response.Status.Message, "the server answered "+answer.Status)
	}
	warnings, _ := net.ParseWarningHeaders(answer.Header.Values("Warning"))
	for _, warning := range warnings {
		response.Warnings = append(response.Warnings, warning.Text)
	}
	seconds, _ := strconv.Atoi(cmp.Or(answer.Header.Get("Retry-After"), "1"))
	response.retryAfter = max(time.Duration(min(seconds, 30))*time.Second, 100*time.Millisecond)
	return response, err
}

// Resource is a kind of object, in a namespace or not.
type Resource struct {
	// Version is such as "v1" or "node.k8s.io/v1".
	Version, Plural, Namespace string
}

// Path is that of the resource's list, or of something below it.
func (r Resource) Path(below ...string) string {
	parts := []string{"/apis", r.Version}
	if r.Version == "v1" {
		parts[0] = "/api"
	}
	if r.Namespace != "" {
		parts = append(parts, "namespaces", r.Namespace)
	}
	return strings.Join(slices.Concat(parts, []string{r.Plural}, below), "/")
}

// MissingRight is the error for a request that RBAC refused.
func (r Resource) MissingRight(verb string) *verdict.Error {
	where, role := "across the cluster", "ClusterRole"
	if r.Namespace != "" {
		where, role = "in the namespace "+r.Namespace, "Role"
	}
	return verdict.HostCannot(fmt.Sprintf("this user may not %s %s %s", verb, r.Plural, where),
		"grant that with a "+role+"; docs/kubernetes.md lists the rights")
}

// Get reads one object, or with no name the list. It returns nil for one that does not exist.
func (c *Client) Get(ctx context.Context, resource Resource, name string, query url.Values) (*document.Node, error) {
	verb, path := "list", resource.Path()
	if name != "" {
		verb, path = "get", resource.Path(url.PathEscape(name))
	}
	response, err := c.Do(ctx, Request{Method: http.MethodGet, Path: path, Query: query})
	switch {
	case err != nil:
		return nil, err
	case response.Code == http.StatusNotFound && name != "":
		return nil, nil
	case response.Code == http.StatusForbidden:
		return nil, resource.MissingRight(verb)
	}
	root, err := document.FromJSON(response.Body)
	if !response.OK() || err != nil || root.Get("kind") == nil {
		return nil, verdict.HostCannot(
			fmt.Sprintf("cannot %s %s at %s: %s", verb, resource.Plural, c.Server,
				c.Clean(cmp.Or(response.Status.Message, "the answer is not an API server's"))),
			"make `kubectl get "+resource.Plural+"` work from here first")
	}
	return root, nil
}
