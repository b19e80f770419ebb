package compose

import (
	_ "embed"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
)

//go:embed compose.tmpl
var composeTemplate string

// Render prints the class as a project with one service.
var Render = format.YAMLForm(composeTemplate, map[string]any{
	"network": docker.NetworkOf, "ipc": docker.IPCOf, "tmpfs": docker.TmpfsMounts, "logSize": docker.LogSize,
})
