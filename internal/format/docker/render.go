package docker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// ContainerFor returns the container that starts the class, with each of its options at one position.
func ContainerFor(class *spec.Class, at verdict.Position) *Container {
	container, limits := &Container{}, class.Limits
	add := func(name string, values ...string) {
		for _, value := range values {
			container.Add(name, value, at)
		}
	}
	add("rm", "true")
	add("runtime", "runsc")
	add("user", fmt.Sprintf("%d:%d", class.UID, class.GID))
	add("cap-drop", "ALL")
	add("security-opt", "no-new-privileges")
	add("network", NetworkOf(class))
	add("ipc", IPCOf(class))
	add("read-only", fmt.Sprint(!class.WritableRoot))
	add("tmpfs", TmpfsMounts(class)...)
	add("workdir", format.WorkingDir(class))
	add("cpus", format.CPUs(class))
	add("memory", format.Size(limits.Memory, "m"))
	add("memory-swap", format.Size(limits.Memory, "m"))
	add("pids-limit", fmt.Sprint(limits.HostPids))
	add("ulimit", fmt.Sprint("nproc=", limits.Pids), fmt.Sprint("fsize=", int64(limits.FileSize)))
	add("env", class.Spec().Process().Env...)
	add(imageOption, format.ImageOf(class))
	return container
}

// Render prints the class as a command line, or as a JSON list of its arguments.
func Render(class *spec.Class, asJSON bool) ([]byte, error) {
	container, args := ContainerFor(class, verdict.Position{}), []string{"docker", "run"}
	for _, option := range container.Options {
		if flags[option.Name].has(isSwitch) && option.IsOn() {
			args = append(args, "--"+option.Name)
		} else if option.Name != imageOption {
			args = append(args, "--"+option.Name+"="+option.Value)
		}
	}
	args = append(args, "--log-driver=json-file", "--log-opt=max-size="+LogSize(class), container.Image())
	if asJSON {
		return document.JSON(args)
	}
	for i, arg := range args {
		args[i] = safetext.ShellWord(arg)
	}
	return []byte(format.Comments(class, "In daemon.json, runsc") + "docker run " + strings.Join(args[2:], " \\\n  ") +
		"\n"), nil
}

// LogSize bounds what the daemon keeps of a task's output. Its JSON is longer than the output itself.
func LogSize(class *spec.Class) string {
	return fmt.Sprint(int64(max(4*class.Limits.Output, spec.MiB)))
}

// NetworkOf returns the value for --network.
func NetworkOf(class *spec.Class) string {
	if class.HostNetwork {
		return "host"
	}
	return "none"
}

// IPCOf keeps Docker from adding a /dev/shm that the class does not have.
func IPCOf(class *spec.Class) string {
	if slices.ContainsFunc(class.Writable, func(place spec.Writable) bool { return place.Path == "/dev/shm" }) {
		return "private"
	}
	return "none"
}

// TmpfsMounts has each volume too, since Docker cannot give one a size. Docker's default is noexec, and the class's is
// not.
func TmpfsMounts(class *spec.Class) (mounts []string) {
	for _, place := range class.Writable {
		mounts = append(mounts, place.Path+":exec,mode=1777,size="+format.Size(place.Size, "m"))
	}
	return mounts
}
