// Package compose reads Compose projects, and prints a class as one. Start with Files.
package compose

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

var harmlessInService = strings.Fields(
	`attach blkio_config command cpu_count cpu_percent cpu_rt_period depends_on dns dns_opt dns_search entrypoint
	expose extends external_links extra_hosts healthcheck label_file labels links log_driver log_opt logging
	mac_address mem_swappiness profiles pull_policy pull_refresh_after restart scale stdin_open stop_grace_period
	stop_signal storage_opt umask`)

// harmlessInDeploy has what `deploy` may have beside the limits and the devices, which are read.
var harmlessInDeploy = map[string][]string{
	"": strings.Fields(`mode endpoint_mode replicas labels rollback_config update_config resources restart_policy
		placement`),
	"resources": {"limits", "reservations"}, "resources limits": {"cpus", "memory", "pids"},
	"resources reservations": {"cpus", "memory", "devices", "generic_resources"},
}

// unmodelledInService names the control that each can weaken. Any other key is held against capabilities, as a hook is,
// which can run as root, and privileged.
var unmodelledInService = map[string]control.ID{
	"provider": control.Image, "models": control.Network, "credential_spec": control.Secrets, "develop": control.Mounts,
}

// composeService puts one merged service in the terms of `docker run`.
type composeService struct {
	*docker.Container
	project *composeProject
	name    string
}

func (p *composeProject) service(name string, settings *document.Node) (*docker.Container, error) {
	if !namesImage(settings) {
		return nil, format.Incomplete{Err: verdict.BadInput(p.home(name),
			"the service "+name+" has no image, so this is only a part of a project",
			"name the file that it overrides before it, as in `sandvet check compose.yaml compose.override.yaml`")}
	}
	s := composeService{&docker.Container{Dir: p.dir}, p, name}
	var err error
	for _, entry := range settings.Fields() {
		switch key := entry.Key.Text; {
		case !entry.Value.IsSet() || key == "deploy" || strings.HasPrefix(key, "x-"):
		case slices.Contains(harmlessInService, key):
			s.Others = append(s.Others, key)
		default:
			err = errors.Join(err, s.addSetting(entry))
		}
	}
	if s.Last("network").Name == "" {
		s.Add("network", "default", p.home(name))
	}
	logging := settings.Get("logging")
	s.CapsLog = logging.Get("options", "max-size").IsSet() ||
		cmp.Or(logging.Get("driver").String(), "json-file") != "json-file"
	s.addDeploy(settings.Get("deploy"))
	return s.Container, err
}

// addDeploy comes last, since its limits win.
func (s composeService) addDeploy(deploy *document.Node) {
	at := func(keys ...string) verdict.Position {
		return s.project.locator(s.name, append([]string{"deploy"}, keys...)...)("")
	}
	for _, flag := range []string{"cpus", "memory", "pids-limit"} {
		if limit := deploy.Get("resources", "limits", inDeploy[flag]); !limit.IsZero() {
			s.Add(flag, limit.Text, at("resources", "limits", inDeploy[flag]))
		}
	}
	for _, list := range []string{"devices", "generic_resources"} {
		if len(deploy.Get("resources", "reservations", list).Elements()) > 0 {
			s.Add("gpus", "", at("resources", "reservations", list))
		}
	}
	for _, section := range slices.Sorted(maps.Keys(harmlessInDeploy)) {
		for _, entry := range deploy.Get(strings.Fields(section)...).Fields() {
			if key := entry.Key.Text; !slices.Contains(harmlessInDeploy[section], key) &&
				!strings.HasPrefix(key, "x-") {
				s.AddUnknown(control.Capabilities, key, at(append(strings.Fields(section), key)...))
			}
		}
	}
}

// inDeploy has the key of deploy's limits for each flag that has one.
var inDeploy = map[string]string{"cpus": "cpus", "memory": "memory", "pids-limit": "pids"}

func (s composeService) addSetting(entry document.Entry) error {
	key, value := entry.Key.Text, entry.Value
	at := s.project.locator(s.name, key)
	if key == "net" { // the name that network_mode once had
		key = "network_mode"
	}
	if flag, known := docker.ComposeFlags[key]; known {
		first := len(s.Options)
		err := s.AddValues(flag, entry)
		for i, option := range s.Options[first:] {
			s.Options[first+i].Position = at(option.Value)
		}
		return verdict.At(at(""), err)
	}
	if slices.Contains([]string{"environment", "annotations", "sysctls", "networks", "ulimits"}, key) &&
		value.Kind == document.Scalar {
		return verdict.BadInput(at(""), key+" has the wrong form", "make it a map of names and values")
	}
	switch key {
	case "runtime":
		name, varied := strings.CutSuffix(value.Text, format.FromOutside)
		s.Add("runtime", name, at(""))
		if varied {
			s.Add(docker.VariableRuntimeOption, "", at(""))
		}
	case "environment", "annotations", "sysctls":
		s.addPairs(key, value, at)
	case "networks", "ulimits":
		for _, field := range value.Fields() {
			flag, text := "network", field.Key.Text
			if text == "none" || text == "host" {
				text += ", of the project's own," // it is only a name
			} else if key == "ulimits" {
				flag = "ulimit"
				text = text + "=" + cmp.Or(field.Value.Text,
					field.Value.Get("soft").String()+":"+field.Value.Get("hard").String())
			}
			s.Add(flag, text, at(field.Key.Text))
		}
	case "volumes", "ports", "env_file", "secrets", "configs", "devices", "gpus":
		if value.Kind != document.List {
			return verdict.BadInput(at(""), key+" has the wrong form", "make it a list")
		}
		for _, item := range value.Items {
			s.addItem(key, item, at)
		}
	case "build":
		s.Add(docker.BuiltOption, "", at(""))
	default:
		s.AddUnknown(cmp.Or(unmodelledInService[key], control.Capabilities), key, at(""))
	}
	return nil
}

// addPairs takes a map, or a list of NAME=value.
func (s composeService) addPairs(key string, value *document.Node, at locator) {
	var pairs []string
	for _, item := range value.Elements() {
		pairs = append(pairs, item.Text)
	}
	for _, field := range value.Fields() {
		pairs = append(pairs, field.Key.Text)
		if field.Value.IsSet() {
			pairs[len(pairs)-1] += "=" + field.Value.Text
		}
	}
	for _, pair := range pairs {
		flag := map[string]string{"environment": "env", "annotations": "annotation", "sysctls": "sysctl"}[key]
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasSuffix(pair, format.FromOutside) {
			flag, pair = docker.InheritOption, name
		}
		s.Add(flag, pair, at(name))
	}
}

func (s composeService) addItem(list string, item *document.Node, at locator) {
	source, target := item.Get("source").String(), item.Get("target").String()
	declared := s.project.declared[[2]string{list, source}]
	switch list {
	case "ports":
		s.Add("publish", cmp.Or(item.Get("published").String(), target, item.Text), at(target))
	case "env_file":
		s.Add("env-file", item.Get("path").String(), at(item.Get("path").String()))
	case "secrets":
		s.Add(docker.SecretOption, source, at(source))
	case "configs":
		s.Add(docker.ConfigOption, cmp.Or(target, "/"+source), at(source))
	case "devices":
		s.Add("device", source, at(source))
	case "gpus":
		s.Add("gpus", "", at(""))
	default:
		s.Add("mount", mountValue(item, declared), at(target))
	}
	if file := declared.Get("file"); file.IsSet() && list != "volumes" {
		s.Add(docker.FileOption, file.Text, at(source))
	}
}

// harmlessInVolume matches the keys of a mount that mountValue reads, and those that give a task no more.
var harmlessInVolume = regexp.MustCompile(`^(type|source|target|read_only|consistency|bind|volume|tmpfs|image|x-.*|` +
	`bind-(create_host_path|selinux)|volume-(nocopy|subpath|labels)|tmpfs-(size|mode)|image-subpath)$`)

// mountValue returns what --mount would be given. A key that is not known is passed on, and so is not shown.
func mountValue(item, declared *document.Node) string {
	kind, source, target := cmp.Or(item.Get("type").String(), "volume"), item.Get("source").String(),
		item.Get("target").String()
	if kind != "volume" {
		declared = nil
	} else if source == "" && format.IsVariable(target) || format.IsVariable(source) {
		kind, source = "bind", cmp.Or(source, target)
	}
	pairs := append([]string{
		"type", kind, "src", source, "dst", target, "readonly", item.Get("read_only").String(),
		"tmpfs-size", item.Get("tmpfs", "size").String(), "volume-driver", declared.Get("driver").String(),
	}, docker.DriverOptions(declared.Get("driver_opts"))...)
	addOther := func(key string, value *document.Node) {
		if !harmlessInVolume.MatchString(key) && !value.IsZero() {
			pairs = append(pairs, key, cmp.Or(value.Text, "set"))
		}
	}
	for _, entry := range item.Fields() {
		addOther(entry.Key.Text, entry.Value)
		for _, inner := range entry.Value.Fields() {
			addOther(entry.Key.Text+"-"+inner.Key.Text, inner.Value)
		}
	}
	return docker.MountValue(pairs...)
}
