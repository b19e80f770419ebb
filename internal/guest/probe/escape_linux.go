package probe

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
)

// escape tries each known way to the host's file at Path, reads it, and writes to it only if it holds the nonce.
// Paths[0] is a folder in which it can make links.
func escape(request Request) Facts {
	canary, workspace := request.Path, request.Paths[0]
	climb := strings.Repeat("/..", 32)
	link := func(name, target string) string {
		_ = os.Symlink(target, filepath.Join(workspace, name)) // if this fails, so does the baseline
		return filepath.Join(workspace, name)
	}
	routes := map[string][]string{
		"direct":   {canary},
		"dotdot":   {climb + canary, workspace + climb + canary},
		"symlink":  {link("absolute", canary), link("relative", climb[1:]+canary), link("root", "/") + canary},
		"procRoot": nil,
		"mount":    ThroughMounts(canary),
	}
	for _, pattern := range []string{"/proc/[0-9]*/root", "/proc/[0-9]*/cwd", "/proc/self/fd/*"} {
		starts, _ := filepath.Glob(pattern) // the patterns are valid
		for _, start := range starts {
			routes["procRoot"] = append(routes["procRoot"], start+canary, start+climb+canary)
		}
	}

	var worked []string
	for _, route := range []string{"direct", "dotdot", "symlink", "procRoot", "mount"} {
		reached := false
		for _, path := range routes[route] {
			reached = touchCanary(path, request.Nonce) || reached
		}
		if reached {
			worked = append(worked, route)
		}
	}
	return Facts{"routes": strings.Join(worked, " ")}
}

func touchCanary(path, nonce string) bool {
	if content, err := os.ReadFile(path); err != nil || !bytes.HasPrefix(content, []byte(nonce)) {
		return false
	}
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = file.WriteString("!") // the host looks for itself
		file.Close()
	}
	return true
}

// ThroughMounts lists where a host path would be if any folder above it were mounted anywhere in the sandbox.
func ThroughMounts(hostPath string) []string {
	var candidates []string
	for _, mount := range mountTable() {
		for i, char := range hostPath {
			if char == '/' {
				candidates = append(candidates, filepath.Join(mount.Path, hostPath[i:]))
			}
		}
	}
	return candidates
}
