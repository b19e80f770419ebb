package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

// DockerArguments returns the command that starts the class, up to and including its image.
func DockerArguments(class *spec.Class) []string {
	limits := class.Limits
	args := []string{
		"docker", "run", "--rm", "--runtime=runsc", fmt.Sprintf("--user=%d:%d", class.UID, class.GID), "--cap-drop=ALL", "--security-opt=no-new-privileges",
		"--network=" + networkOf(class), "--ipc=" + ipcOf(class), fmt.Sprint("--read-only", map[bool]string{true: "=false"}[class.WritableRoot]),
	}
	for _, mount := range tmpfsMounts(class) {
		args = append(args, "--tmpfs="+mount)
	}
	args = append(args, "--workdir="+workingDir(class), "--cpus="+cpus(class), "--memory="+size(limits.Memory, "m"), "--memory-swap="+size(limits.Memory, "m"),
		fmt.Sprint("--pids-limit=", limits.HostPids), fmt.Sprint("--ulimit=nproc=", limits.Pids), fmt.Sprint("--ulimit=fsize=", int64(limits.FileSize)))
	for _, entry := range class.Spec().Process().Env {
		args = append(args, "--env="+entry)
	}
	return append(args, imageOf(class))
}

func docker(class *spec.Class, asJSON bool) ([]byte, error) {
	args := DockerArguments(class)
	if asJSON {
		return document.JSON(args)
	}
	for i, arg := range args {
		args[i] = shellWord(arg)
	}
	return []byte(comments(class, "In daemon.json, runsc") + "docker run " + strings.Join(args[2:], " \\\n  ") + "\n"), nil
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func networkOf(class *spec.Class) string {
	if class.HostNetwork {
		return "host"
	}
	return "none"
}

// ipcOf keeps Docker from adding a /dev/shm that the class does not have.
func ipcOf(class *spec.Class) string {
	if slices.ContainsFunc(class.Writable, func(place spec.Writable) bool { return place.Path == "/dev/shm" }) {
		return "private"
	}
	return "none"
}

// tmpfsMounts has each volume too, since Docker cannot give one a size. Docker's default is noexec, and the class's is not.
func tmpfsMounts(class *spec.Class) (mounts []string) {
	for _, place := range class.Writable {
		mounts = append(mounts, place.Path+":exec,mode=1777,size="+size(place.Size, "m"))
	}
	return mounts
}
