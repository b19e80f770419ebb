package docker

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
)

// DevContainerReader reads devcontainer.json.
var DevContainerReader = format.Reader{
	Format: format.DevContainer,
	Matches: func(root *document.Node) bool {
		return root.Kind == document.Map && (strings.HasSuffix(root.Position.File, "devcontainer.json") ||
			root.Get("runArgs") != nil && format.FirstSet(root.Get("image"), root.Get("build")) != nil)
	},
	Read: readDevContainer,
}

var devContainerFlags = [][2]string{
	{"image", imageOption}, {"privileged", "privileged"}, {"capAdd", "cap-add"}, {"securityOpt", "security-opt"},
	{"containerUser", "user"}, {"appPort", "publish"},
}

// addedToCompose are the keys that change a Compose service too.
var addedToCompose = strings.Fields(
	"privileged capAdd securityOpt containerUser containerEnv remoteEnv mounts features")

func readDevContainer(file *format.File, root *document.Node) error {
	name := cmp.Or(root.Get("name").String(), "devcontainer")
	if files := root.Get("dockerComposeFile"); files.IsSet() {
		file.Workloads = append(file.Workloads, composeDevContainer(name, root, files))
		return nil
	}
	line := newCommandLine(file, "", nil)
	for _, pair := range devContainerFlags {
		if err := line.AddValues(pair[1], root.Entry(pair[0])); err != nil {
			return err
		}
	}
	if built := format.FirstSet(root.Get("build"), root.Get("dockerFile")); built != nil {
		line.Add(BuiltOption, "", built.Position)
	}
	if features := root.Entry("features"); len(features.Value.Fields()) > 0 {
		line.Add(BuiltOption, "", features.Key.Position)
		line.AddUnknown(control.Capabilities, "features", features.Key.Position)
	}
	if user := root.Get("remoteUser"); user.IsSet() {
		line.AddUnknown(control.User, "remoteUser", user.Position)
	}
	for _, variable := range slices.Concat(root.Get("containerEnv").Fields(), root.Get("remoteEnv").Fields()) {
		line.addVariable(variable)
	}
	line.addDevContainerMounts(root)
	if err := line.parseFlags(wordsOf(root.Get("runArgs"))); err != nil {
		return err
	}
	line.Add("name", name, root.Position)
	workload, err := line.add(file, format.DevContainer, root.Position)
	if err == nil {
		workload.Notes = []string{"In devcontainer.json, the flags that a fix names go in runArgs. " +
			"An image's devcontainer.metadata label can add settings, and is not read."}
	}
	return err
}

func (l *commandLine) addVariable(variable document.Entry) {
	if format.IsVariable(variable.Value.Text) {
		l.Add(InheritOption, variable.Key.Text, variable.Key.Position)
	} else {
		l.Add("env", variable.Key.Text+"="+variable.Value.Text, variable.Key.Position)
	}
}

func (l *commandLine) addDevContainerMounts(root *document.Node) {
	mounts := root.Get("mounts").Elements()
	switch workspace := root.Get("workspaceMount"); {
	case !workspace.IsSet():
		l.Add("mount", "type=bind,src=.,dst=/workspaces", root.Position)
	case workspace.Text != "":
		mounts = append(slices.Clip(mounts), workspace)
	}
	for _, mount := range mounts {
		l.Add("mount", cmp.Or(mount.Text, MountValue("type", mount.Get("type").String(),
			"src", mount.Get("source").String(), "dst", mount.Get("target").String())), mount.Position)
	}
}

func composeDevContainer(name string, root, files *document.Node) *format.Workload {
	for _, key := range addedToCompose {
		if entry := root.Entry(key); !entry.Value.IsZero() || len(entry.Value.Fields()) > 0 {
			return format.Unread(name, format.DevContainer, entry.Key.Position,
				"`"+key+"` changes the Compose service, which is checked without it", "move it into the Compose file")
		}
	}
	workload := format.Unread(name, format.DevContainer, files.Position,
		"it starts Compose files that are not among those that were checked", "check them with it")
	var paths []string
	for _, each := range append([]*document.Node{files}, files.Items...) {
		if each.Text != "" {
			paths = append(paths, filepath.Join(filepath.Dir(root.Position.File), each.Text))
		}
	}
	workload.OnlyThrough(paths)
	return workload
}
