package confine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// startTool carries out what Tool.Args encoded. The task's inputs are in place by now, and are hostile.
func startTool(format, encoded string, command []string) int {
	var tool Tool
	if err := json.Unmarshal([]byte(encoded), &tool); err != nil {
		return Refuse(format, verdict.BadUsage("sandvet starts this by itself", "write `"+Usage+"`"))
	}
	for _, folder := range tool.AllowWrite {
		err := os.MkdirAll(folder, 0o755)
		if resolved, _ := sys.RealPath(folder); err != nil || resolved != folder {
			return Refuse(format, verdict.BadUsage(folder+", in allowWrite, is a file or goes through a link",
				"take that out of the task's inputs"))
		}
	}
	request := Request{AllowWrite: tool.AllowWrite, Command: command, Format: format}
	for _, path := range tool.DenyRead {
		switch {
		case !leadsNowhere(path):
			request.DenyRead = append(request.DenyRead, path)
		case slices.Contains(tool.Optional, path):
			request.absent = append(request.absent, path)
		default:
			return Refuse(format, verdict.BadUsage(path+", in denyRead, is not there, so nothing would be hidden",
				"correct its spelling; if a task may lack it, write `{path: "+path+", optional: true}`"))
		}
	}
	if len(tool.Wrapper) == 0 {
		for _, denial := range tool.Deny {
			request.Deny = append(request.Deny, denial.String())
		}
		return Run(context.Background(), request)
	}
	path, err := findInImage(tool.Wrapper[0])
	if err != nil {
		return Refuse(format, err)
	}
	return Refuse(format, become("wrapper", path, slices.Concat(tool.Wrapper, command)))
}

// findInImage makes sure that the task's inputs cannot stand in for the wrapper, or for a program that it starts.
func findInImage(name string) (string, error) {
	isFixed := func(path string) bool {
		resolved, _ := sys.RealPath(path) // it need not exist
		return filepath.IsAbs(path) &&
			!slices.ContainsFunc(slices.Concat(mechanism.Upwards(path), mechanism.Upwards(cmp.Or(resolved, path))),
				probe.CanWrite)
	}
	folders := filepath.SplitList(os.Getenv("PATH"))
	open := slices.IndexFunc(folders, func(folder string) bool { return !isFixed(folder) })
	if open >= 0 && slices.ContainsFunc(folders[open:], isFixed) {
		return "", verdict.BadUsage("PATH has a folder that a task can fill before one of the image's, "+
			"so its inputs could replace a part of the wrapper", "put writable folders last in PATH")
	}
	path, err := exec.LookPath(name)
	if err != nil || !isFixed(path) {
		return "", verdict.BadUsage("the wrapper is no program in the image's read-only folders",
			"check its name, and the image's PATH")
	}
	return path, nil
}

// announce carries out what Announced encoded, and returns only if the command cannot be started.
func announce(line string, command []string) error {
	os.Stderr.WriteString(line + "\n")
	if path, err := exec.LookPath(command[0]); err == nil {
		_ = unix.Exec(path, command, os.Environ()) // why is of no use to the caller
	}
	os.Stderr.WriteString(line + "\n")
	return errors.New("the command is no program that can be run there; give its whole path")
}
