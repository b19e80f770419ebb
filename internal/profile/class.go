package profile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// writtenClass is a class in the profile's own words.
type writtenClass struct {
	Image   string `json:"image"`
	Runtime struct {
		Path    *string  `json:"path"`
		Release *string  `json:"release"`
		Flags   []string `json:"flags"`
		Files   []string `json:"files"`
	} `json:"runtime"`
	User      string                 `json:"user"`
	Rootfs    string                 `json:"rootfs"`
	Writable  []spec.Writable        `json:"writable"`
	Skip      []string               `json:"skip"`
	Network   *document.Node         `json:"network"`
	Limits    spec.Limits            `json:"limits"`
	Env       map[string]string      `json:"env"`
	Smoke     [][]string             `json:"smoke"`
	Mandatory []string               `json:"mandatory"`
	Mutations []writtenMutation      `json:"mutations"`
	Tools     map[string]writtenTool `json:"tools"`
	Denials   []writtenDenial        `json:"denials"`
	Targets   []writtenTarget        `json:"targets"`

	UserNamespaces bool            `json:"userNamespaces"`
	Kubernetes     spec.Kubernetes `json:"kubernetes"`
}

func (w *writtenClass) SetDefaults() {
	w.User, w.Rootfs = "10001", "read-only"
	w.Writable = []spec.Writable{
		{Path: "/workspace", Kind: spec.Volume, Size: 256 * spec.MiB},
		{Path: "/tmp", Kind: spec.Tmpfs, Size: 64 * spec.MiB},
	}
	w.Limits = spec.Limits{CPU: 1, Memory: 768 * spec.MiB, Pids: 128, Supervision: spec.Supervision{
		Wall: spec.Duration(120 * time.Second), Output: spec.MiB, FileSize: 32 * spec.MiB, Artifacts: 100,
	}}
}

// Defaults returns a class that sets nothing but its image.
func Defaults() *Class {
	root, _ := document.FromJSON([]byte(`{"version": 1, "policy": "example",
		"classes": {"example": {"image": "registry.example/agent-runner:1.4"}}}`)) // it is a constant
	read, err := Decode(DefaultPath, root)
	if err != nil {
		panic(fmt.Sprintf("the defaults are a valid class: %v", err))
	}
	return read.Classes[0]
}

// A class's name goes into file names and test names.
var className = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// IsClassName reports whether a class could be called this.
func IsClassName(name string) bool { return className.MatchString(name) }

func (c *Class) decode(entry document.Entry) error {
	if !IsClassName(c.Name) {
		return entry.Key.Errorf("use up to 63 letters, digits, dots, dashes and underscores",
			"%q cannot be the name of a class", c.Name)
	}
	if entry.Value.Kind != document.Map {
		return entry.Key.Errorf("indent `image: IMAGE` under it", "the class %s has no settings", c.Name)
	}
	var written writtenClass
	if err := document.DecodeNamed(entry.Value, &written, "the class "+c.Name); err != nil {
		return err
	}
	if entry.Value.Get("limits", "hostPids") == nil {
		written.Limits.HostPids = hostPidsPerPid * min(written.Limits.Pids, mostPids)
	}
	c.UserNamespaces = written.UserNamespaces
	for _, step := range []func(*writtenClass) error{
		c.setImage, c.setRuntime, c.setUser, c.setRoot, c.setNetwork, c.setWritable, c.setSkip, c.setLimits,
		c.setEnv, c.setChecks, c.setTools, c.setDenials, c.setMutations, c.setTargets, c.setKubernetes,
	} {
		if err := step(&written); err != nil {
			return err
		}
	}
	return nil
}

func (c *Class) setImage(w *writtenClass) error {
	c.Image = strings.TrimSpace(w.Image)
	if c.Image == "" {
		return c.errorf("/image", "add one, such as `image: registry.example/agent-runner:1.4`",
			"the class %s has no image", c.Name)
	}
	return nil
}

func (c *Class) setUser(w *writtenClass) error {
	uid, gid, hasGroup := strings.Cut(w.User, ":")
	if !hasGroup {
		gid = uid
	}
	var ids [2]uint32
	for i, text := range []string{uid, gid} {
		id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31) // runc takes no more
		if err != nil && text != "root" {
			return c.errorf("/user",
				`write numbers, such as 10001 or "10001:10001": the image would decide what a name means`,
				"%q is not a numeric user below 2147483648", w.User)
		}
		ids[i] = uint32(id)
	}
	c.UID, c.GID = ids[0], ids[1]
	return nil
}

func (c *Class) setRoot(w *writtenClass) error {
	c.WritableRoot = w.Rootfs == "writable" || w.Rootfs == "read-write"
	if !c.WritableRoot && w.Rootfs != "read-only" {
		return c.errorf("/rootfs", "write `rootfs: read-only`", "%q is not a kind of root file system", w.Rootfs)
	}
	return nil
}

func (c *Class) setChecks(w *writtenClass) error {
	c.Smoke, c.Mandatory = w.Smoke, w.Mandatory
	for i, command := range w.Smoke {
		if len(command) == 0 || command[0] == "" {
			return c.errorf(fmt.Sprintf("/smoke/%d", i),
				`write the program and its arguments, such as [python3, -c, "print(6*7)"]`,
				"this smoke command is empty")
		}
	}
	return nil
}
