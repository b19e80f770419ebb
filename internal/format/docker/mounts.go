package docker

import (
	"cmp"
	"encoding/csv"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Mount is one mount of a Docker container, however it was written.
type Mount struct {
	Type, Source, Target string
	// Options are a tmpfs's own. Driver and DriverOptions are a volume's.
	Options       []string
	Driver        string
	DriverOptions map[string]string
	ReadOnly      bool
	// Unsure is true if a variable could add to the options.
	Unsure bool
	// Unknown has the options that are not known to be harmless.
	Unknown []string
	verdict.Position
}

// parseMount reads the value of --mount.
func parseMount(text string) (Mount, error) {
	mount := Mount{Type: spec.Volume, DriverOptions: map[string]string{}}
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		mount.Unsure = mount.Unsure || format.IsVariable(key) ||
			format.IsVariable(value) && !slices.Contains([]string{"source", "src"}, key)
		switch strings.ToLower(key) {
		case "type":
			mount.Type = strings.ToLower(value)
		case "source", "src":
			mount.Source = value
		case "target", "destination", "dst":
			mount.Target = value
		case "tmpfs-size":
			// Docker reads this one itself, in spellings that mount(2) does not know.
			if size, err := spec.ParseSize(value); err == nil {
				value = strconv.FormatInt(int64(size), 10)
			}
			mount.Options = append(mount.Options, "size="+value)
		case "tmpfs-mode":
			mount.Options = append(mount.Options, "mode="+value)
		case "readonly", "ro":
			mount.ReadOnly, _ = format.ParseBool(cmp.Or(value, "true"))
		case "volume-driver":
			mount.Driver = value
		case "volume-opt":
			name, setting, _ := strings.Cut(value, "=")
			mount.DriverOptions[name] = setting
		default:
			mount.addOther(field)
		}
	}
	return mount, err
}

// harmlessInMount matches the options of --mount and --volume that give a task no more than the mount itself does.
var harmlessInMount = regexp.MustCompile(`^(|r[ow]|[zZU]|nocopy|no(suid|dev|exec)|cached|delegated|consistent|` +
	`(bind-propagation=)?r?private|bind-(nonrecursive|create-src)(=.*)?|bind-recursive=(enabled|disabled|readonly)|` +
	`(consistency|volume-label|volume-subpath|image-subpath|relabel|U|chown)=.*|volume-nocopy(=.*)?|(no)?tmpcopyup)$`)

func (m *Mount) addOther(option string) {
	if name, _, _ := strings.Cut(option, "="); !harmlessInMount.MatchString(option) && !format.IsVariable(name) {
		m.Unknown = append(m.Unknown, name)
	}
}

// MountValue writes what parseMount reads, from keys and values in turn. An empty value is left out.
func MountValue(pairs ...string) string {
	var fields []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			fields = append(fields, pair[0]+"="+pair[1])
		}
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{fields}) // a strings.Builder cannot fail
	return strings.TrimSuffix(text.String(), "\n")
}

var (
	// A colon inside ${...} or $(...), or after a drive letter, divides nothing.
	volumePart = regexp.MustCompile(`(?:^[A-Za-z]:\\)?(?:\$\{[^}]*\}|\$\([^)]*\)|[^:])+`)
	volumeName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
)

func parseVolume(text string) Mount {
	parts := volumePart.FindAllString(text, 3)
	switch {
	case len(parts) < 2 && !format.IsVariable(text):
		return Mount{Type: spec.Volume, Target: text}
	case len(parts) < 2:
		return Mount{Type: "bind", Source: text, Target: text}
	case volumeName.MatchString(parts[0]):
		return Mount{Type: spec.Volume, Source: parts[0], Target: parts[1]}
	}
	mount := Mount{Type: "bind", Source: parts[0], Target: parts[1]}
	for option := range strings.SplitSeq(strings.Join(parts[2:], ""), ",") {
		mount.ReadOnly, mount.Unsure = mount.ReadOnly || option == "ro", mount.Unsure || format.IsVariable(option)
		mount.addOther(option)
	}
	return mount
}

// Mounts returns what --volume, --mount and --tmpfs ask for.
func (d *Container) Mounts() (mounts []Mount) {
	for _, option := range d.All("volume", "mount", "tmpfs") {
		mounts = append(mounts, mountOf(option))
	}
	return mounts
}

// mountOf returns the zero Mount for any other flag.
func mountOf(option format.Option) (mount Mount) {
	switch option.Name {
	case "volume":
		mount = parseVolume(option.Value)
	case "mount":
		mount, _ = parseMount(option.Value) // Validate has read it, unless a variable is in it
	case "tmpfs":
		target, options, _ := strings.Cut(option.Value, ":")
		mount = Mount{
			Type: spec.Tmpfs, Target: target, Unsure: format.IsVariable(option.Value),
			Options: strings.FieldsFunc(options, func(c rune) bool { return c == ',' }),
		}
	default:
		return mount
	}
	mount.Position, mount.Target = option.Position, path.Clean(mount.Target)
	return mount
}

// OCI returns what the mount comes to. The local volume driver passes its options to mount(2), so a volume can be a
// host path, or a tmpfs with a size.
func (m Mount) OCI() specs.Mount {
	mount := specs.Mount{Type: m.Type, Source: m.Source, Destination: m.Target, Options: m.Options}
	if m.Type == "bind" && m.ReadOnly {
		mount.Options = []string{"ro"}
	}
	if m.Type != spec.Volume {
		return mount
	}
	mount.Options = strings.Split(m.DriverOptions["o"], ",")
	switch kind := m.DriverOptions["type"]; {
	case spec.IsBind(mount):
		mount.Source = m.DriverOptions["device"]
	case m.Driver != "" && m.Driver != "local":
		mount.Type, mount.Options = m.Driver, nil
	case kind == "":
		mount.Options = nil
	case kind != spec.Tmpfs:
		mount.Type, mount.Options = kind, nil
	}
	return mount
}

var (
	wholeVariable = regexp.MustCompile(`^\$(\w+|\{[^}]*\}|\([^)]*\))$`)
	workingFolder = regexp.MustCompile(`(?i)^\$[({]?(pwd|curdir|github_workspace|localWorkspaceFolder)[)}]?$`)
)

func (d dockerDraft) mounts() {
	for _, mount := range d.docker.Mounts() {
		d.AddMount(mount.OCI(), mount.Position)
		if mount.Unsure {
			d.Variable(control.Mounts, "a part of this mount", mount.Position)
		}
		if wholeVariable.MatchString(mount.Source) && !workingFolder.MatchString(mount.Source) {
			d.Variable(control.Sockets, "the host path on "+mount.Target, mount.Position)
		}
		for _, option := range mount.Unknown {
			d.Unmodelled(control.Mounts, "the mount option "+option, mount.Position, option)
		}
		if oci := mount.OCI(); spec.IsBind(oci) && !control.LeadsToSocket(oci.Source) {
			d.checkForSocket(oci.Source, mount.Position)
		}
	}
	sizes := []format.Option{d.known("shm-size", control.Mounts)}
	for _, setting := range daemonSettings(d.context, "default-shm-size") {
		if sizes[0].Name == "" && d.docker.Last("ipc").Value != "none" {
			sizes = append(sizes, format.OptionOf("shm-size", setting))
		}
	}
	for _, shm := range sizes {
		if size, _ := shm.Bytes(); spec.Size(size) > format.EngineTmpfsSize && !d.IsMounted("/dev/shm") {
			d.EnginesShm = true
			d.AddMount(spec.Writable{Path: "/dev/shm", Kind: spec.Tmpfs, Size: spec.Size(size)}.Mount(), shm.Position)
		}
	}
	if d.image != nil || !d.docker.Created { // one that exists shows its image's volumes among its own
		d.CheckImageVolumes(d.image)
	}
	for _, option := range d.docker.All("volumes-from") {
		d.Fail(control.MountsShared, option.Position, "the task gets every mount of "+option.Value, option.Value)
	}
	for _, option := range d.docker.All(ConfigOption) {
		d.AddMount(specs.Mount{Type: "config", Destination: option.Value}, option.Position)
	}
	for _, option := range d.docker.All(FileOption) {
		d.checkForSocket(option.Value, option.Position)
	}
	if socket := d.known("use-api-socket", control.Sockets); socket.IsOn() {
		d.AddMount(specs.Mount{
			Type: "bind", Source: "/var/run/docker.sock", Destination: "/var/run/docker.sock",
		}, socket.Position)
	}
}

// checkForSocket follows a host path as Docker does: from the project's folder, and through links.
func (d dockerDraft) checkForSocket(source string, at verdict.Position) {
	resolved := source
	if !format.IsVariable(source) && !strings.HasPrefix(source, "~") && !d.docker.Created {
		resolved, _ = filepath.Abs(d.docker.Path(source)) // with no working folder, no file was found
		if target, err := filepath.EvalSymlinks(resolved); err == nil {
			resolved = target
		}
	}
	if control.LeadsToSocket(source) || control.LeadsToSocket(resolved) {
		d.Add(control.SocketsSocket, verdict.Finding{
			Result: verdict.Fail, Position: at, Fix: "remove it", About: []string{source},
			Message: "this mounts " + source + ", which leads to an engine's or agent's socket, or may hold one",
		})
	}
}

// Path returns where a path of the container's settings leads.
func (d *Container) Path(written string) string {
	if filepath.IsAbs(written) {
		return written
	}
	return filepath.Join(d.Dir, written)
}
