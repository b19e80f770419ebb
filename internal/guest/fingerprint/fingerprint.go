// Package fingerprint lets sandvet and its guest tell that they were built from the same source. A version number
// would not do: somebody has to remember to raise it.
package fingerprint

import (
	"crypto/sha256"
	"embed"
	"fmt"

	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/probe"
	"github.com/sandvet/sandvet/internal/guest/syscalls"
	"github.com/sandvet/sandvet/internal/guest/watchdog"
	"github.com/sandvet/sandvet/internal/guest/wrapper"
)

// Command is the guest's first argument when it is to print its fingerprint.
const Command = "fingerprint"

// OfSource hashes the code that runs in the guest.
func OfSource() string {
	hash := sha256.New()
	for _, source := range []embed.FS{
		probe.Source, watchdog.Source, syscalls.Source, mechanism.Source, confine.Source, wrapper.Source,
	} {
		files, _ := source.ReadDir(".") // embedded files cannot fail to read
		for _, file := range files {
			text, _ := source.ReadFile(file.Name())
			fmt.Fprintf(hash, "%s %d\n%s", file.Name(), len(text), text)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
