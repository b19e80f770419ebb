// Package compose reads Compose projects, and prints a class as one. Start with Files.
package compose

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/verdict"
)

// composeFlags maps each key of a service that is a plain value, or a list of them, to the flag that does the same.
var composeFlags = map[string]string{
	"cap_add": "cap-add", "cap_drop": "cap-drop", "cgroup": "cgroupns", "cgroup_parent": "cgroup-parent",
	"cpu_period": "cpu-period", "cpu_quota": "cpu-quota", "cpu_rt_runtime": "cpu-rt-runtime",
	"cpu_shares": "cpu-shares", "cpus": "cpus", "cpuset": "cpuset-cpus",
	"device_cgroup_rules": "device-cgroup-rule", "group_add": "group-add", "image": "image", "init": "init",
	"ipc": "ipc", "isolation": "isolation", "mem_limit": "memory", "memswap_limit": "memory-swap",
	"net": "network", "network_mode": "network", "oom_kill_disable": "oom-kill-disable", "pid": "pid",
	"pids_limit": "pids-limit", "privileged": "privileged", "read_only": "read-only",
	"security_opt": "security-opt", "shm_size": "shm-size", "tmpfs": "tmpfs", "use_api_socket": "use-api-socket",
	"user": "user", "userns_mode": "userns", "uts": "uts", "volume_driver": "volume-driver",
	"volumes_from": "volumes-from", "working_dir": "workdir", "oom_score_adj": "oom-score-adj",
	"platform": "platform", "tty": "tty", "hostname": "hostname", "domainname": "domainname",
	"mem_reservation": "memory-reservation", "container_name": "name",
}

var harmlessInService = strings.Fields(
	`attach blkio_config command cpu_count cpu_percent cpu_rt_period depends_on dns dns_opt dns_search entrypoint
	expose extends external_links extra_hosts healthcheck label_file labels links log_driver log_opt logging
	mac_address mem_swappiness profiles pull_policy pull_refresh_after restart scale stdin_open stop_grace_period
	stop_signal storage_opt umask`)

// unmodelledInService names the control that each can weaken. A hook can run as root, and privileged.
var unmodelledInService = map[string]string{
	"post_start": "capabilities", "pre_start": "capabilities", "pre_stop": "capabilities", "provider": "image",
	"models": "network", "credential_spec": "secrets", "develop": "mounts",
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
	// These come last, since they win.
	limits := settings.Get("deploy", "resources", "limits")
	for _, pair := range [][2]string{{"cpus", "cpus"}, {"memory", "memory"}, {"pids", "pids-limit"}} {
		if limit := limits.Get(pair[0]); !limit.IsZero() {
			s.Add(pair[1], limit.Text, p.locate(name, []string{"deploy", "resources", "limits", pair[0]}, ""))
		}
	}
	for _, list := range []string{"devices", "generic_resources"} {
		if keys := []string{"deploy", "resources", "reservations", list}; len(settings.Get(keys...).Elements()) > 0 {
			s.Add("gpus", "", p.locate(name, keys, ""))
		}
	}
	return s.Container, err
}

func (s composeService) at(key, hint string) verdict.Position {
	return s.project.locate(s.name, []string{key}, hint)
}

func (s composeService) addSetting(entry document.Entry) error {
	key, value := entry.Key.Text, entry.Value
	if flag, known := composeFlags[key]; known {
		first := len(s.Options)
		err := s.AddValues(flag, entry)
		for i, option := range s.Options[first:] {
			s.Options[first+i].Position = s.at(key, option.Value)
		}
		return verdict.At(s.at(key, ""), err)
	}
	if slices.Contains([]string{"environment", "annotations", "sysctls", "networks", "ulimits"}, key) &&
		value.Kind == document.Scalar {
		return verdict.BadInput(s.at(key, ""), key+" has the wrong form", "make it a map of names and values")
	}
	switch key {
	case "runtime":
		name, varied := strings.CutSuffix(value.Text, format.FromOutside)
		s.Add("runtime", name, s.at(key, ""))
		if varied {
			s.Add(docker.VariableRuntimeOption, "", s.at(key, ""))
		}
	case "environment", "annotations", "sysctls":
		s.addPairs(key, value)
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
			s.Add(flag, text, s.at(key, field.Key.Text))
		}
	case "volumes", "ports", "env_file", "secrets", "configs", "devices", "gpus":
		if value.Kind != document.List {
			return verdict.BadInput(s.at(key, ""), key+" has the wrong form", "make it a list")
		}
		for _, item := range value.Items {
			flag, text, hint := s.item(key, item)
			s.Add(flag, text, s.at(key, hint))
			if file := s.project.model.Get(key, item.Get("source").String(), "file"); file.IsSet() && key != "volumes" {
				s.Add(docker.FileOption, file.Text, s.at(key, hint))
			}
		}
	case "build":
		s.Add(docker.BuiltOption, "", s.at(key, ""))
	default:
		s.Add(docker.UnmodelledOption+cmp.Or(unmodelledInService[key], "capabilities"), key, s.at(key, ""))
	}
	return nil
}

// addPairs takes a map, or a list of NAME=value.
func (s composeService) addPairs(key string, value *document.Node) {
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
		s.Add(flag, pair, s.at(key, name))
	}
}

func (s composeService) item(list string, item *document.Node) (flag, value, hint string) {
	text := func(keys ...string) string { return item.Get(keys...).String() }
	switch list {
	case "ports":
		return "publish", cmp.Or(text("published"), text("target"), item.Text), text("target")
	case "env_file":
		return "env-file", text("path"), text("path")
	case "secrets":
		return docker.SecretOption, text("source"), text("source")
	case "configs":
		return docker.ConfigOption, cmp.Or(text("target"), "/"+text("source")), text("source")
	case "devices":
		return "device", text("source"), text("source")
	case "gpus":
		return "gpus", "", ""
	}
	kind, source := cmp.Or(text("type"), "volume"), text("source")
	declared := s.project.model.Get("volumes", source)
	if kind != "volume" {
		declared = nil
	} else if source == "" && format.IsVariable(text("target")) || format.IsVariable(source) {
		kind, source = "bind", cmp.Or(source, text("target"))
	}
	return "mount", docker.MountValue(append([]string{
		"type", kind, "src", source, "dst", text("target"), "readonly", text("read_only"), "tmpfs-size",
		text("tmpfs", "size"),
		"volume-driver", declared.Get("driver").String(),
	}, docker.DriverOptions(declared.Get("driver_opts"))...)...), text("target")
}
