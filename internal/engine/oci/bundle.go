package oci

import (
	"encoding/json"
	"errors"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/witness"
	"github.com/sandvet/sandvet/internal/spec"
)

func (s *sandbox) config(launch *spec.Spec) (specs.Spec, error) {
	config, err := s.Config(launch, s.task)
	config.Linux.CgroupsPath = s.launcher.host.Cgroups.Path(s.Run().ID)
	return config, err
}

func (s *sandbox) writeBundle() error {
	config, err := s.config(s.Spec())
	if err != nil {
		return err
	}
	s.written = config
	if err := supplyNames(s.task.Root, s.Upper, s.Spec(), config.Process.Env); err != nil {
		return err
	}
	data, err := json.Marshal(config)
	file := s.Watchdog.Path(s.scratch("bundle", "config.json"))
	if err := errors.Join(err, s.mountRoot(s.task.Root), os.WriteFile(file, data, 0o600)); err != nil {
		return err
	}
	return s.noteBundle(config)
}

// noteBundle keeps what the bundle's paths lead to, since a wrapper can change that and leave the config alone.
func (s *sandbox) noteBundle(config specs.Spec) error {
	paths := []string{s.scratch("bundle", "rootfs")}
	for _, mount := range config.Mounts {
		if spec.IsBind(mount) {
			paths = append(paths, mount.Source)
		}
	}
	sources, sourcesErr := witness.SourcesAt(s.Watchdog.Proc(), paths)
	overlay, overlayErr := witness.ListUpperFolder(s.Upper)
	s.declared.Bundle, s.declared.Sources, s.declared.Overlay = s.scratch("bundle"), sources, overlay
	// While it is open, no other file system can get its number, and pass for it.
	root, rootErr := os.Open(s.Watchdog.Path(paths[0]))
	s.root = root
	return errors.Join(sourcesErr, overlayErr, rootErr)
}

func (s *sandbox) noteStreams(streams engine.Streams) error {
	for _, stream := range []*os.File{streams.Stdin, streams.Stdout, streams.Stderr} {
		info, err := stream.Stat()
		if err != nil {
			return err
		}
		s.declared.Streams = append(s.declared.Streams, info)
	}
	return nil
}

func (s *sandbox) compare(reading *witness.Reading, launch *spec.Spec) []string {
	if launch == s.Spec() {
		return s.declared.Differences(reading, launch, s.written)
	}
	config, err := s.config(launch)
	if err != nil {
		return []string{err.Error()}
	}
	return s.declared.Differences(reading, launch, config)
}
