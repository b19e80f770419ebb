package docker

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/types/container"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

// upstreamFlag is one flag of `docker run`, as its source declares it.
type upstreamFlag struct {
	short    string
	isSwitch bool
}

// upstreamFlags reads the source, since the module does not export the command, and building it would bring all of
// Docker.
func upstreamFlags(t *testing.T) map[string]upstreamFlag {
	t.Helper()
	function := reflect.ValueOf(config.Load).Pointer()
	file, _ := runtime.FuncForPC(function).FileLine(function)
	dir := filepath.Join(filepath.Dir(file), "..", "command", "container")

	declaration := regexp.MustCompile(`flags\.(\w+?)(P?)\((?:[^"\n]*, )?"([a-z][a-z0-9-]*)"(?:, "(\w?)")?`)
	found := map[string]upstreamFlag{}
	for _, name := range []string{"opts.go", "run.go", "create.go"} {
		source, err := os.ReadFile(filepath.Join(dir, name))
		assert.NilError(t, err)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			method, hasShort, name, short := match[1], match[2] != "", match[3], match[4]
			if !regexp.MustCompile(`Var$|^(Bool|String|Int\d*|Duration)$`).MatchString(method) {
				continue // such as MarkHidden
			}
			if !hasShort {
				short = ""
			}
			found[name] = upstreamFlag{short, strings.HasPrefix(method, "Bool")}
		}
	}
	delete(found, "help")
	assert.Assert(t, len(found) > 100, "only %d flags were found", len(found))
	return found
}

// Whether a flag takes a value decides which word is the image. When this fails for a new flag, work out what it lets a
// container do before you list it.
func TestWeKnowEveryFlagOfDockerRun(t *testing.T) {
	upstream := upstreamFlags(t)
	// The daemon's API has this one, and the release of the command that we build against does not yet.
	known := map[string]bool{"umask": true}
	for name, theirs := range upstream {
		long := cmp.Or(aliases[name], name)
		ours, listed := flags[long]
		assert.Check(t, listed, "--%s is not listed", name)
		assert.Check(t, is.Equal(ours.has(isSwitch), theirs.isSwitch), name)
		assert.Check(t, theirs.short == "" || aliases[theirs.short] == long, "-%s is --%s", theirs.short, name)
		known[name], known[theirs.short] = true, true
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(flags)),
		slices.Collect(maps.Keys(aliases))) {
		assert.Check(t, known[name] || flags[cmp.Or(aliases[name], name)].has(notDockers|noFlag),
			"docker run has no flag %s", name)
	}
}

// A key that we do not know is reported as one that can weaken the sandbox.
func TestWeKnowEveryKeyOfHostConfig(t *testing.T) {
	readByHand := strings.Fields(
		"NanoCpus Tmpfs Sysctls Annotations PortBindings Devices DeviceRequests Ulimits Mounts")
	// Cgroup joins another container's, so it is rightly reported.
	known := slices.Concat(slices.Collect(maps.Keys(inspectFlags)), harmlessInHostConfig, readByHand,
		[]string{"Cgroup"})
	for _, field := range reflect.VisibleFields(reflect.TypeFor[container.HostConfig]()) {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
			assert.Check(t, is.Contains(known, cmp.Or(key, field.Name)))
		}
	}
}
