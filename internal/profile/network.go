package profile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// writtenEgress has no default for its bytes: how much may leave is for the reviewer to say.
type writtenEgress struct {
	Allow []string `json:"allow"`
	// Private has one range for each destination, or a list of them.
	Private     map[string]*document.Node `json:"private"`
	Services    map[string]spec.Service   `json:"services"`
	Bytes       spec.Size                 `json:"bytes"`
	Connections int64                     `json:"connections"`
	Idle        spec.Duration             `json:"idle"`
}

func (w *writtenEgress) SetDefaults() { w.Connections, w.Idle = 32, spec.Duration(30*time.Second) }

const (
	mostConnections = 1024
	mostServices    = 16
	mostPrivate     = 32
	fixNetwork      = "write `network: none`, or `network: {allow: [\"pypi.org:443\"], bytes: 200MiB}`"
)

func (c *Class) setNetwork(w *writtenClass) error {
	switch {
	case w.Network == nil || w.Network.Text == "none":
		return nil
	case w.Network.Text == "host":
		c.HostNetwork = true
		return nil
	case w.Network.Kind != document.Map:
		return c.errorf("/network", fixNetwork, "this is not a kind of network")
	}
	var written writtenEgress
	switch err := document.DecodeNamed(w.Network, &written, "network"); {
	case err != nil:
		return err
	case len(written.Allow)+len(written.Private)+len(written.Services) == 0:
		return c.errorf("/network", fixNetwork, "this network allows nothing")
	case written.Connections > mostConnections:
		return c.errorf("/network/connections", "write a number up to 1024", "connections is out of range")
	case len(written.Private) > mostPrivate || len(written.Services) > mostServices:
		return c.errorf("/network", "split the class", "a class has at most %d private names and %d services",
			mostPrivate, mostServices)
	}
	c.Egress = &spec.Egress{
		Allow: append([]string{}, written.Allow...), Bytes: written.Bytes, Connections: written.Connections,
		Idle: written.Idle,
	}
	return cmp.Or(c.setPrivate(written.Private), c.setServices(written.Services))
}

func (c *Class) setPrivate(written map[string]*document.Node) error {
	if len(written) > 0 {
		c.Egress.Private = map[string][]string{}
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		ranges := []string{}
		if value := written[name]; value.String() != "" {
			ranges = append(ranges, value.Text)
		} else if value != nil {
			if err := document.DecodeNamed(value, &ranges, "the addresses of "+name); err != nil {
				return err
			}
		}
		c.Egress.Private[name] = ranges
	}
	return nil
}

// A service's name goes into a variable's, and into a URL.
var serviceName = regexp.MustCompile(`^[a-z][a-z0-9]*([-_][a-z0-9]+)*$`)

// setServices repeats no value, since a key may have been pasted in its place.
func (c *Class) setServices(written map[string]spec.Service) error {
	taken := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		at := document.Pointer("network", "services", name)
		service, variable := written[name], spec.ServiceVariable(name)
		switch {
		case !serviceName.MatchString(name) || len(name) > 63:
			return c.errorf(at, "use up to 63 lower-case letters and digits, with single dashes between them",
				"this cannot be the name of a service")
		case taken[variable]:
			return c.errorf(at, "choose another name", "another service has the variable %s too", variable)
		case service.URL == "" || service.Header == "" || service.Secret == "":
			return c.errorf(at, `write {url: "https://api.example.com/v1", header: x-api-key, secret: FILE}`,
				"the service %s needs a url, a header and a secret", name)
		case !httpguts.ValidHeaderFieldName(service.Header+service.Scheme) ||
			control.HoldsCredential(service.Header+" "+service.Scheme):
			return c.errorf(at+"/header", "write `header: x-api-key`, or `header: Authorization` and `scheme: Bearer`",
				"the header and the scheme of the service %s must each be one word", name)
		case slices.Contains(ownHeaders, strings.ToLower(service.Header)):
			return c.errorf(at+"/header", "name the one that the API reads its key from",
				"HTTP itself uses the header of the service %s", name)
		case userOrQuery.MatchString(service.URL):
			return c.errorf(at+"/url", "put a key in the file that `secret` names, and a query in the task's request",
				"the url of the service %s has a user or a query", name)
		case control.HoldsCredential(service.Secret) || strings.HasSuffix(service.Secret, "="):
			return c.errorf(at+"/secret",
				"put the key in a file that only root can read, name that, and replace the key",
				"the secret of the service %s looks like a key, and must be the path of a file", name)
		}
		taken[variable], c.Egress.Services = true, written
	}
	return nil
}

var userOrQuery = regexp.MustCompile(`\?|^([^/]*//)?[^/]*@`)

var ownHeaders = strings.Fields("host connection content-length transfer-encoding trailer te upgrade accept-encoding")
