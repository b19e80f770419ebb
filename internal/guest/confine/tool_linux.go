package confine

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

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
	if len(tool.Wrapper) == 0 {
		request := Request{
			AllowWrite: tool.AllowWrite, DenyRead: tool.DenyRead, Command: command, Format: format, ofTool: true,
		}
		for _, denial := range tool.Deny {
			request.Deny = append(request.Deny, denial.String())
		}
		return Run(context.Background(), request)
	}
	path := findInImage(tool.Wrapper[0])
	if path == "" {
		return Refuse(format, verdict.BadUsage("the wrapper is no program in the image's read-only folders",
			"check its name, and the image's PATH"))
	}
	err := unix.Exec(path, slices.Concat(tool.Wrapper, command), os.Environ())
	return Refuse(format, verdict.BadUsage("the wrapper cannot be started: "+mechanism.ErrnoName(err),
		"check that it is a program for this machine"))
}

// findInImage passes over every folder that the task's inputs could have put a program of the same name in.
func findInImage(name string) string {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	isFixed := func(path string) bool {
		return filepath.IsAbs(path) && !slices.ContainsFunc(mechanism.Upwards(path), probe.CanWrite)
	}
	for _, path := range candidates {
		resolved, _ := sys.RealPath(path)
		if _, err := exec.LookPath(path); err == nil && isFixed(path) && isFixed(resolved) {
			return path
		}
	}
	return ""
}

// announce carries out what Announced encoded, and returns only if the command cannot be started.
func announce(line string, command []string) error {
	os.Stderr.WriteString(line + "\n")
	path, err := exec.LookPath(command[0])
	if err != nil {
		return errors.New("the command is not a program that the image can run")
	}
	return mechanism.Call("starting the command", unix.Exec(path, command, os.Environ()))
}
