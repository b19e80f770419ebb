package spec

import (
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// SystemPath is the PATH of a task that sets none, and the only one that a runtime is started with.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// BrokerAddress is all that a task with Egress can reach. It exists only in the run's own namespaces, so every task has
// the same one, from a range that is kept for documentation.
var BrokerAddress = netip.MustParseAddrPort("192.0.2.1:3128")

// Environment returns all that the task sees: two defaults, under the image's own variables, under the spec's.
func (s *Spec) Environment(imageEnv []string) []string {
	defaults := []string{"PATH=" + SystemPath, "HOME=/tmp"}
	var env []string
	for _, entry := range slices.Concat(defaults, imageEnv, s.Process().Env, s.Inherited(), s.proxyVariables()) {
		if name, _, hasValue := strings.Cut(entry, "="); hasValue && name != "" {
			env = slices.DeleteFunc(env, func(earlier string) bool { return strings.HasPrefix(earlier, name+"=") })
			env = append(env, entry)
		}
	}
	return env
}

// Inherited returns the variables that the task takes from this process. Only a baseline is ever launched with one.
func (s *Spec) Inherited() (entries []string) {
	for _, name := range s.Secrets.Inherit {
		entries = append(entries, name+"="+os.Getenv(name))
	}
	return entries
}

// proxyVariables are a convenience: a task that ignores them reaches nothing.
func (s *Spec) proxyVariables() (entries []string) {
	if s.Egress == nil {
		return nil
	}
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		entries = append(entries, name+"=http://"+BrokerAddress.String())
	}
	direct := "localhost,127.0.0.1"
	if len(s.Egress.Services) > 0 {
		direct += "," + BrokerAddress.Addr().String()
	}
	for _, name := range slices.Sorted(maps.Keys(s.Egress.Services)) {
		entries = append(entries, ServiceVariable(name)+"="+ServiceURL(name))
	}
	return append(entries, "no_proxy="+direct, "NO_PROXY="+direct)
}

// IsBrokersVariable reports whether a NAME=value is one that the launcher sets for some class with the broker.
func IsBrokersVariable(entry string) bool {
	_, service, _ := strings.Cut(entry, "="+ServiceURL(""))
	return slices.ContainsFunc([]*Egress{{}, {Services: map[string]Service{service: {}}}}, func(egress *Egress) bool {
		return slices.Contains((&Spec{Egress: egress}).proxyVariables(), entry)
	})
}
