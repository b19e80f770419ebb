package docker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/pkg/authconfig"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// becomeUser gives the process a home whose config.json is this, and whose credential helper leaves a trace.
func becomeUser(t *testing.T, config string) (trace string) {
	home := t.TempDir()
	trace = filepath.Join(home, "helper-ran")
	testkit.Check(os.WriteFile(filepath.Join(home, "config.json"), []byte(config), 0o600))
	testkit.Check(os.WriteFile(filepath.Join(home, "docker-credential-test"),
		[]byte("#!/bin/sh\n: >"+trace+"\necho '{\"Username\": \"me\", \"Secret\": \"from-helper\"}'\n"), 0o700))
	for name, value := range map[string]string{
		"HOME": home, "DOCKER_CONFIG": home, "PATH": home, "DOCKER_HOST": "unix:///nonexistent", "DOCKER_CONTEXT": "",
	} {
		t.Setenv(name, value)
	}
	return trace
}

func export(t *testing.T) []byte {
	classes := []*engine.Class{{Policy: &spec.Class{Image: "registry.example/agent:1"}}}
	return testkit.Must(new(Engine).ExportClient(t.Context(), classes))
}

func TestRootUsesTheUsersClientSettings(t *testing.T) {
	becomeUser(t, `{"credsStore": "test", "proxies": {"default": {"httpsProxy": "http://me:hidden@proxy.example"}}}`)
	t.Setenv("DOCKER_DEFAULT_PLATFORM", "linux/386")
	exported := export(t)
	assert.Check(t, !strings.Contains(string(exported), "hidden"))

	trace := becomeUser(t, `{"credsStore": "test"}`)
	t.Setenv("DOCKER_DEFAULT_PLATFORM", "")
	var root Engine
	assert.NilError(t, root.ImportClient(exported))
	assert.Check(t, is.DeepEqual(root.client.Proxies, []string{"HTTPS_PROXY", "https_proxy"}))
	assert.Check(t, is.Equal(root.client.Platform, "linux/386"))
	login := root.client.login(t.Context(), "registry.example/agent@sha256:"+strings.Repeat("a", 64))
	assert.Check(t, is.Equal(testkit.Must(authconfig.Decode(login)).Password, "from-helper"))
	assert.Check(t, is.Equal(root.client.login(t.Context(), "other.example/agent:1"), ""))
	_, err := os.Stat(trace)
	assert.Check(t, os.IsNotExist(err), "root ran a credential helper")
}

func TestAContextIsNeverTakenForTheDefaultDaemon(t *testing.T) {
	for _, test := range []struct{ config, variable string }{{`{"currentContext": "far"}`, ""}, {"{}", "far"}} {
		becomeUser(t, test.config)
		t.Setenv("DOCKER_CONTEXT", test.variable)
		assert.Check(t, is.Equal(readClientSettings().Context, ""), "DOCKER_HOST wins")
		t.Setenv("DOCKER_HOST", "")
		exported := export(t)

		becomeUser(t, "{}")
		var root Engine
		assert.NilError(t, root.ImportClient(exported))
		_, err := root.connect(t.Context())
		assert.Check(t, is.ErrorContains(err, "uses the context far"))
	}
}
