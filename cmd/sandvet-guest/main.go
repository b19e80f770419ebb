//go:build linux

// Command sandvet-guest is the part of sandvet that runs inside a sandbox, as its probes, and just outside it, as its
// watchdog. It is static however it is built, so it must never import net or os/user.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/probe"
	"github.com/sandvet/sandvet/internal/watchdog"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sandvet-guest:", err)
		os.Exit(2)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == probe.Command:
		return probe.Run(args[1])
	case len(args) == 1 && args[0] == watchdog.Command:
		return watchdog.Serve()
	case len(args) == 1 && args[0] == fingerprint.Command:
		_, err := fmt.Println(fingerprint.OfSource())
		return err
	default:
		return errors.New("sandvet starts this program by itself; run `sandvet verify`")
	}
}
