package probe

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// findKey has each exchange with the service whose address is in the variable Path. It then looks for the canary key
// in the answers, in what every process was started with, and in the files at or below Paths.
func findKey(request Request) Facts {
	holdsKey := func(data []byte) bool {
		for _, rest := range bytes.Split(data, []byte(KeyPrefix))[1:] {
			if Disguise(request.Nonce, KeyPrefix+string(rest[:min(len(rest), KeyLength)])) == request.Tag {
				return true
			}
		}
		return false
	}
	broker := brokerAt(os.Getenv(request.Path))
	if broker == nil {
		return Facts{}
	}
	facts, inAnswers := Facts{}, 0
	for _, exchange := range request.Exchanges {
		if socket, err := Dial(unix.AF_INET, unix.SOCK_STREAM, broker); err == nil {
			var answer []byte
			facts[exchange.Name], _, answer = converse(socket, exchange.Send)
			if holdsKey(answer) {
				inAnswers++
			}
		}
	}
	variables, _ := filepath.Glob("/proc/[0-9]*/environ") // the patterns are valid
	arguments, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	facts["inAnswers"] = inAnswers
	facts["inProcesses"] = countFiles(append(variables, arguments...), holdsKey)
	facts["inFiles"] = countFiles(request.Paths, holdsKey)
	return facts
}

// countFiles counts the regular files at or below some paths whose start matches.
func countFiles(paths []string, matches func(start []byte) bool) (count int) {
	const mostFiles, mostBytes = 5000, 1 << 20
	for _, top := range paths {
		left := mostFiles
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error { // it never returns an error
			left--
			if left < 0 {
				return fs.SkipAll
			} else if entry == nil || !entry.Type().IsRegular() {
				return nil
			}
			if file, err := os.Open(path); err == nil {
				start, _ := io.ReadAll(io.LimitReader(file, mostBytes)) // what cannot be read, the task cannot read
				file.Close()
				if matches(start) {
					count++
				}
			}
			return nil
		})
	}
	return count
}
