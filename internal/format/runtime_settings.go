package format

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// RunscSettings matches a file that AddTOML reads.
var RunscSettings = regexp.MustCompile(
	`(?m)^\s*(\[runsc_config\]|binary_name\s*=|runsc_config\s*[.=]|\[plugins\..*runtimes)`)

// AddTOML reads a runsc.toml, or containerd's config.toml.
func (c *Context) AddTOML(file *File) error {
	var settings struct {
		Binary  string         `toml:"binary_name"`
		Flags   map[string]any `toml:"runsc_config"`
		Plugins map[string]struct {
			Containerd struct {
				Runtimes map[string]struct {
					Type    string `toml:"runtime_type"`
					Shim    string `toml:"runtime_path"`
					Options struct{ ConfigPath string }
				}
			}
		}
	}
	if err := document.CheckTOML(file.Path, file.Text); err != nil {
		return err
	}
	keys, err := toml.Decode(file.Text, &settings)
	if err != nil {
		at := verdict.Position{File: file.Path}
		if parse, ok := errors.AsType[toml.ParseError](err); ok {
			at.Line, at.Column = parse.Position.Line, parse.Position.Col
		}
		return verdict.BadInput(at, "this is not valid TOML, or a setting has the wrong form",
			"check the quotes and brackets")
	}
	// Each search reads the whole file, and no real one has this many settings.
	searchesLeft := 200
	at := func(name, value, pattern string) Option {
		searchesLeft--
		if searchesLeft < 0 {
			return Option{name, value, verdict.Position{File: file.Path, Line: 1, Column: 1}}
		}
		return Option{name, value, positionOf(file, pattern)}
	}
	for _, plugin := range settings.Plugins {
		for handler, runtime := range plugin.Containerd.Runtimes {
			if runtime.Shim != "" && filepath.Base(runtime.Shim) != "containerd-shim-runsc-v1" {
				runtime.Type = runtime.Shim // it is started in place of the one that the type names
			}
			AppendUnder(&c.Handlers, handler, Binding{
				HasConfigPath: runtime.Options.ConfigPath != "",
				Program:       at("type", runtime.Type, `runtimes\."?`+regexp.QuoteMeta(handler)),
			})
		}
	}
	if settings.Plugins != nil {
		return nil
	}
	shim := Binding{Program: at("path", cmp.Or(settings.Binary, "runsc"), `binary_name|\[runsc_config`),
		AddSeccompFlag: "write `oci-seccomp = \"true\"` under [runsc_config]"}
	for _, key := range keys.Keys() {
		if len(key) == 2 && key[0] == "runsc_config" {
			shim.Flags = append(shim.Flags,
				at("flag", fmt.Sprintf("--%s=%v", key[1], settings.Flags[key[1]]),
					regexp.QuoteMeta(key[1])+`["']?\s*=`))
		}
	}
	c.Shims = append(c.Shims, shim)
	return nil
}

// positionOf finds a key outside any comment, since the TOML library keeps no positions.
func positionOf(file *File, pattern string) verdict.Position {
	at := verdict.Position{File: file.Path, Line: 1, Column: 1}
	match := regexp.MustCompile(`(?m)^(?:[^#\n]*?[^\w#-])??(` + pattern + `)`).FindStringSubmatchIndex(file.Text)
	if match != nil {
		before := file.Text[:match[2]]
		at.Line, at.Column = strings.Count(before, "\n")+1, len(before)-strings.LastIndex(before, "\n")
	}
	return at
}
