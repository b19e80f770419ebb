package docker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
)

// Arguments returns the command that starts the class, up to and including its image.
func Arguments(class *spec.Class) []string {
	limits := class.Limits
	readOnly := "--read-only"
	if class.WritableRoot {
		readOnly += "=false"
	}
	args := []string{
		"docker", "run", "--rm", "--runtime=runsc", fmt.Sprintf("--user=%d:%d", class.UID, class.GID), "--cap-drop=ALL",
		"--security-opt=no-new-privileges",
		"--network=" + NetworkOf(class), "--ipc=" + IPCOf(class), readOnly,
	}
	for _, mount := range TmpfsMounts(class) {
		args = append(args, "--tmpfs="+mount)
	}
	args = append(args, "--workdir="+format.WorkingDir(class), "--cpus="+format.CPUs(class),
		"--memory="+format.Size(limits.Memory, "m"), "--memory-swap="+format.Size(limits.Memory, "m"),
		fmt.Sprint("--pids-limit=", limits.HostPids), fmt.Sprint("--ulimit=nproc=", limits.Pids),
		fmt.Sprint("--ulimit=fsize=", int64(limits.FileSize)))
	for _, entry := range class.Spec().Process().Env {
		args = append(args, "--env="+entry)
	}
	return append(args, format.ImageOf(class))
}

// Render prints the class as a command line, or as a JSON list of its arguments.
func Render(class *spec.Class, asJSON bool) ([]byte, error) {
	args := Arguments(class)
	args = slices.Insert(args, len(args)-1, "--log-driver=json-file", "--log-opt=max-size="+LogSize(class))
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
