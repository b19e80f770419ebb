package docker

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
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

// devContainerFlags has each key that is a plain value of a flag, or a list of them.
var devContainerFlags = map[string]string{
	"image": imageOption, "privileged": "privileged", "capAdd": "cap-add", "securityOpt": "security-opt",
	"containerUser": "user", "appPort": "publish", "forwardPorts": "publish",
}

// harmlessInDevContainer has the keys that give the task nothing. The commands among them are read as a script's are.
var harmlessInDevContainer = strings.Fields(`$schema name customizations settings extensions init overrideCommand
	shutdownAction userEnvProbe updateRemoteUserUID workspaceFolder portsAttributes otherPortsAttributes waitFor
	initializeCommand onCreateCommand updateContentCommand postCreateCommand postStartCommand postAttachCommand
	overrideFeatureInstallOrder context dockerComposeFile service runServices`)

// devContainerSettings returns the entries that can give the task something.
func devContainerSettings(root *document.Node) []document.Entry {
	return slices.DeleteFunc(slices.Clone(root.Fields()), func(entry document.Entry) bool {
		value := entry.Value
		if entry.Key.Text == "hostRequirements" {
			return !value.Get("gpu").IsSet() || value.Get("gpu").Typed == false
		}
		return value.IsEmpty() || value.Typed == false || slices.Contains(harmlessInDevContainer, entry.Key.Text)
	})
}

func readDevContainer(file *format.File, root *document.Node) error {
	name := cmp.Or(root.Get("name").String(), "devcontainer")
	if files := root.Get("dockerComposeFile"); files.IsSet() {
		file.Workloads = append(file.Workloads, composeDevContainer(name, root, files))
		return nil
	}
	line := newCommandLine(file, "", nil)
	for _, entry := range devContainerSettings(root) {
		if err := line.addDevContainerSetting(entry); err != nil {
			return err
		}
	}
	line.addDevContainerMounts(root)
	// These come last on the command line, so they win.
	var words []shell.Word
	for _, item := range root.Get("runArgs").Elements() {
		words = append(words, TemplateWord(item.Text, item.Position))
	}
	if err := line.parseFlags(words); err != nil {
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

func (l *commandLine) addDevContainerSetting(entry document.Entry) error {
	switch key, at := entry.Key.Text, entry.Key.Position; key {
	case "runArgs", "mounts", "workspaceMount": // these are read after the others
	case "build", "dockerFile":
		l.Add(BuiltOption, "", entry.Value.Position)
	case "features":
		l.Add(BuiltOption, "", at)
		l.AddUnknown(control.Capabilities, key, at)
	case "remoteUser":
		l.AddUnknown(control.User, key, entry.Value.Position)
	case "hostRequirements":
		l.Add("gpus", "", at)
	case "secrets":
		for _, secret := range entry.Value.Fields() {
			l.Add(SecretOption, secret.Key.Text, secret.Key.Position)
		}
	case "containerEnv", "remoteEnv":
		for _, variable := range entry.Value.Fields() {
			l.addVariable(variable)
		}
	default:
		if flag, known := devContainerFlags[key]; known {
			return l.AddValues(flag, entry)
		}
		l.AddUnknown(control.Capabilities, key, at)
	}
	return nil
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
	if settings := devContainerSettings(root); len(settings) > 0 {
		key := settings[0].Key
		return format.Unread(name, format.DevContainer, key.Position,
			"`"+key.Text+"` changes the Compose service, which is checked without it", "move it into the Compose file")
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
