package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// writeFiles makes Count files of Bytes each in Path, and stops at the first failure.
func writeFiles(request Request) Facts {
	var err error
	written := 0
	for index := 0; index < request.Count && err == nil; index++ {
		var size int
		size, err = writeFile(filepath.Join(request.Path, fmt.Sprintf("file-%06d", index)),
			Content(request.Nonce, index), request.Bytes)
		written += size
	}
	return Facts{"write": outcome(err), "written": written}
}

func writeFile(path string, pattern []byte, size int) (written int, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return 0, err
	}
	chunk := bytes.Repeat(pattern, min(size, 1<<20)/len(pattern)+1)
	for written < size && err == nil {
		var n int
		n, err = file.Write(chunk[:min(len(chunk), size-written)])
		written += n
	}
	return written, errors.Join(err, file.Close())
}

// fillDisk writes Bytes to Path over eight files, and once they are removed, makes Count empty ones.
func fillDisk(request Request) Facts {
	const files = 8
	folder := filepath.Join(request.Path, request.Nonce)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return Facts{"write": outcome(err)}
	}
	facts := writeFiles(Request{Path: folder, Nonce: request.Nonce, Count: files, Bytes: request.Bytes / files})
	if request.Count <= 0 {
		return facts
	}
	if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o700)); err == nil {
		facts["create"] = writeFiles(Request{Path: folder, Nonce: request.Nonce, Count: request.Count})["write"]
	}
	return facts
}

// mounts lists the mount table, and adds what it leaves out: places near the root that are on another device than
// their parent, or that can be written. It also opens the file at Path for writing, and writes nothing.
func mounts(request Request) Facts {
	const depth = 2
	found := mountTable()
	_ = filepath.WalkDir("/", func(path string, entry fs.DirEntry, err error) error { // it never returns an error
		listed := slices.ContainsFunc(found, func(mount Mount) bool { return mount.Path == path })
		if err == nil && !listed && entry.IsDir() &&
			(deviceOf(path) != deviceOf(filepath.Dir(path)) || CanWrite(path)) {
			found = append(found, Mount{Path: path, Type: Unlisted})
		}
		leftOut := path == "/proc" || path == "/sys" || slices.Contains(request.Paths, path)
		if entry != nil && entry.IsDir() && (strings.Count(path, "/") >= depth || leftOut) {
			return fs.SkipDir
		}
		return nil
	})
	for i := range found {
		found[i].Writable = CanWrite(found[i].Path)
	}
	_, err := os.OpenFile(request.Path, os.O_WRONLY, 0)
	return Facts{"mounts": found, "open": outcome(err)}
}

// CanWrite only asks. The place may be a host folder that a broken runtime mounted, and nothing is to be put there.
func CanWrite(folder string) bool {
	const write, readOnly = 2, 1
	if err := syscall.Access(folder, write); err != nil {
		return false
	}
	var stat syscall.Statfs_t
	err := syscall.Statfs(folder, &stat)
	return err != nil || stat.Flags&readOnly == 0
}

func deviceOf(path string) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Lstat(path, &stat) // zero stands for unknown
	return stat.Dev
}

func mountTable() []Mount {
	table, _ := os.ReadFile("/proc/self/mountinfo") // with no table, a baseline fails
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var listed []Mount
	for line := range strings.Lines(string(table)) {
		before, after, _ := strings.Cut(line, " - ")
		if place, kind := strings.Fields(before), strings.Fields(after); len(place) > 4 && len(kind) > 0 {
			listed = append(listed, Mount{Path: unescape.Replace(place[4]), Type: kind[0]})
		}
	}
	return listed
}
