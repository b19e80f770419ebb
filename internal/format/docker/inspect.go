package docker

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// InspectReader reads the output of `docker inspect`.
var InspectReader = format.Reader{
	Format:  format.Inspect,
	Matches: func(root *document.Node) bool { return root.Get("HostConfig") != nil },
	Read: func(file *format.File, root *document.Node) error {
		workload, err := ReadInspect(root)
		if err == nil {
			file.Workloads = append(file.Workloads, workload)
		}
		return err
	},
}

var harmlessInHostConfig = strings.Fields(
	`ContainerIDFile LogConfig RestartPolicy AutoRemove ConsoleSize Dns DnsOptions DnsSearch ExtraHosts Links
	StorageOpt Umask BlkioWeightDevice BlkioDeviceReadBps BlkioDeviceWriteBps BlkioDeviceReadIOps
	BlkioDeviceWriteIOps CpuRealtimePeriod KernelMemory KernelMemoryTCP
	MemorySwappiness CpuCount CpuPercent IOMaximumIOps IOMaximumBandwidth DiskQuota MaskedPaths ReadonlyPaths`)

// ReadInspect reads one container of `docker inspect` output.
func ReadInspect(root *document.Node) (*format.Workload, error) {
	docker, config := &Container{Created: true}, root.Get("Config")
	if config == nil {
		config, docker.Created = root, false // a request to create a container has these at the top
	}
	if config.Get("Image").String() == "" {
		return nil, root.Errorf("give all that `docker inspect` prints for the container",
			"this container has no Config.Image")
	}
	for _, pair := range [][2]string{
		{"Image", imageOption}, {"User", "user"}, {"Env", "env"}, {"WorkingDir", "workdir"}, {"Tty", "tty"},
		{"Hostname", "hostname"}, {"Domainname", "domainname"},
	} {
		if err := docker.AddValues(pair[1], config.Entry(pair[0])); err != nil {
			return nil, err
		}
	}
	for _, entry := range root.Get("HostConfig").Fields() {
		if err := docker.addHostConfig(entry); err != nil {
			return nil, err
		}
	}
	docker.addMountPoints(root.Get("Mounts").Elements(), config.Get("Volumes").Fields())
	docker.addNetworks(root)
	if err := docker.Validate(); err != nil {
		return nil, err
	}
	id := root.Get("Id").String()
	docker.ID = id
	workload := NewWorkload(cmp.Or(strings.TrimPrefix(root.Get("Name").String(), "/"), id[:min(len(id), 12)],
		"container"), format.Inspect, root.Position, docker)
	build := workload.Build
	workload.Build = func(context *format.Context) []*format.Draft {
		drafts := build(context)
		for _, list := range []string{"MaskedPaths", "ReadonlyPaths"} {
			drafts[0].CheckHiddenPaths(list, root.Get("HostConfig", list).Elements())
		}
		return drafts
	}
	return workload, nil
}

// AddValues adds a flag for a value, or for each item of a list.
func (d *Container) AddValues(flag string, entry document.Entry) error {
	values := entry.Value.Elements()
	if entry.Value.IsSet() && entry.Value.Kind != document.List {
		values = []*document.Node{entry.Value}
	}
	for _, value := range values {
		if flag == "security-opt" && slices.ContainsFunc(value.Fields(), func(field document.Entry) bool {
			return selectsRuntime.MatchString(field.Value.Text)
		}) {
			return noRuntimeHere(value.Position)
		} else if value.Kind != document.Scalar ||
			entry.Value.Kind == document.List && flags[flag].has(isSwitch|isInteger|isSize|isNumber) {
			return entry.Key.Errorf("give it a plain value", "%s has the wrong form", entry.Key.Text)
		}
		d.Options = append(d.Options, format.OptionOf(flag, value))
	}
	return nil
}

func (d *Container) addHostConfig(entry document.Entry) error {
	key, value := entry.Key.Text, entry.Value
	switch key {
	case "NanoCpus":
		billionths, err := format.OptionOf(key, value).Integer()
		if err != nil {
			return value.Errorf("make it a whole number", "NanoCpus has the wrong form")
		}
		d.Add("cpus", strconv.FormatFloat(float64(billionths)/1e9, 'f', -1, 64), value.Position)
	case "PortBindings":
		for _, port := range value.Fields() {
			var outside []string
			for _, binding := range port.Value.Elements() {
				outside = append(outside, binding.Get("HostPort").String())
			}
			d.addPort(outside, port.Key)
		}
	case "Tmpfs", "Sysctls", "Annotations":
		form := map[string][2]string{
			"Tmpfs": {"tmpfs", ":"}, "Sysctls": {"sysctl", "="}, "Annotations": {"annotation", "="},
		}[key]
		for _, field := range value.Fields() {
			d.Add(form[0], field.Key.Text+form[1]+field.Value.Text, field.Key.Position)
		}
	case "Devices", "DeviceRequests", "Ulimits", "Mounts":
		for _, item := range value.Elements() {
			flag, text := hostConfigItem(key, item)
			d.Add(flag, text, item.Position)
		}
	default:
		if flag, known := inspectFlags[key]; known {
			return d.AddValues(flag, entry)
		} else if !value.IsZero() && !slices.Contains(harmlessInHostConfig, key) {
			d.AddUnknown(control.Capabilities, key, entry.Key.Position)
		} else if !value.IsZero() && !strings.HasSuffix(key, "Paths") { // gVisor ignores those two lists
			d.Others = append(d.Others, key)
		}
	}
	return nil
}

// addPort gives both sides of a port, as `--publish` does, so that a waiver can name either.
func (d *Container) addPort(outside []string, inside *document.Node) {
	outside = slices.DeleteFunc(outside, func(port string) bool { return port == "" })
	d.Add("publish", strings.Join(append(slices.Compact(outside), inside.Text), ":"), inside.Position)
}

// addNetworks adds those that the network mode does not name: a request may ask for several, and a container can be
// connected to more after it is made.
func (d *Container) addNetworks(root *document.Node) {
	mode := d.Last("network").Value
	for _, network := range slices.Concat(root.Get("NetworkSettings", "Networks").Fields(),
		root.Get("NetworkingConfig", "EndpointsConfig").Fields()) {
		name, id := network.Key.Text, network.Value.Get("NetworkID").String()
		const shortID = 12
		isMode := name == mode || name == "bridge" && mode == "default" || len(mode) >= shortID && id != "" &&
			strings.HasPrefix(id, mode)
		if !isMode && name != "none" {
			d.Add("network", name, network.Key.Position)
		}
	}
}

func hostConfigItem(list string, item *document.Node) (flag, value string) {
	text := func(keys ...string) string { return item.Get(keys...).String() }
	switch list {
	case "Devices":
		return "device", text("PathOnHost")
	case "DeviceRequests":
		return "gpus", text("Driver")
	case "Ulimits":
		return "ulimit", text("Name") + "=" + text("Soft") + ":" + text("Hard")
	default:
		driver := item.Get("VolumeOptions", "DriverConfig")
		return "mount", MountValue(append([]string{
			"type", text("Type"), "src", text("Source"), "dst", text("Target"), "readonly", text("ReadOnly"),
			"tmpfs-size", text("TmpfsOptions", "SizeBytes"), "volume-driver", driver.Get("Name").String(),
			"bind-propagation", text("BindOptions", "Propagation"),
		}, DriverOptions(driver.Get("Options"))...)...)
	}
}

// DriverOptions puts a volume driver's options as the keys and values of --mount.
func DriverOptions(options *document.Node) (pairs []string) {
	for _, option := range options.Fields() {
		pairs = append(pairs, "volume-opt", option.Key.Text+"="+option.Value.Text)
	}
	return pairs
}

// addMountPoints adds what HostConfig does not show: the image's volumes, and those of other containers.
func (d *Container) addMountPoints(points []*document.Node, volumes []document.Entry) {
	mounted := map[string]bool{}
	for _, mount := range d.Mounts() {
		mounted[mount.Target] = true
	}
	isNew := func(target string) bool {
		defer func() { mounted[path.Clean(target)] = true }()
		return !mounted[path.Clean(target)]
	}
	for _, volume := range volumes {
		if isNew(volume.Key.Text) {
			d.Add("mount", MountValue("type", "volume", "dst", volume.Key.Text), volume.Key.Position)
		}
	}
	for _, point := range points {
		kind, source := cmp.Or(point.Get("Type").String(), "bind"), point.Get("Source").String()
		if name := point.Get("Name").String(); name != "" {
			kind, source = "volume", name
		}
		if target := point.Get("Destination").String(); isNew(target) {
			d.Add("mount", MountValue("type", kind, "src", source, "dst", target), point.Position)
		}
	}
}
