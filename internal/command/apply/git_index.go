package apply

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// git checks a path when it adds that to the index, and not when it writes the file out again. So an index that a task
// put together could have `git checkout .` write a hook. go-git's reader is of no use here: it knows neither SHA-256
// nor a split or sparse index, and this must see exactly the paths that git would.

var (
	errIndexForm = errors.New("it is not an index in a form that sandvet can check")
	// unsafePart matches a part of a path that git itself would refuse to add, with those for a disk from Windows.
	unsafePart = regexp.MustCompile(`(?i)(^|[/\\])(\.\.|\.git[. ]*|git~1)($|[/\\:])|^/`)
	usesSHA256 = regexp.MustCompile(`(?im)^\s*objectformat\s*=\s*"?sha256`)
)

// hashSizeOf returns the length of an object's ID, in the repository that has this git folder.
func hashSizeOf(gitFolder string) int {
	if usesSHA256.MatchString(smallFile(commonFolder(gitFolder) + "/config")) {
		return 32
	}
	return 20
}

// checkIndex returns an error unless every path in an index stays in the work tree.
func checkIndex(index []byte, hashSize int) error {
	// An extension with this name, at this distance from the end, can send git to other entries than those in order.
	const headSize, jump = 12, "EOIE"
	jumpAt := len(index) - 2*hashSize - 12
	if len(index) < headSize+hashSize || string(index[:4]) != "DIRC" ||
		jumpAt >= 0 && string(index[jumpAt:][:4]) == jump {
		return errIndexForm
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if version < 2 || version > 4 {
		return errIndexForm
	}
	rest, name := index[headSize:len(index)-hashSize], []byte(nil)
	for range count {
		var size int
		name, size = indexEntry(rest, version, hashSize, name)
		if size == 0 {
			return errIndexForm
		} else if unsafePart.Match(name) {
			return fmt.Errorf("it lists %.200q, which is outside the work tree, or in git's own folder", name)
		}
		rest = rest[size:]
	}
	return nil
}

// indexEntry returns the path of the entry at the start of data, and that entry's size, or 0 if it is not well formed.
func indexEntry(data []byte, version uint32, hashSize int, previous []byte) (name []byte, size int) {
	const statSize, extended, lengthMask, longestPath = 40, 0x4000, 0xfff, 4096
	at := statSize + hashSize + 2
	if len(data) < at+2 {
		return nil, 0
	}
	flags := binary.BigEndian.Uint16(data[at-2:])
	if flags&extended != 0 {
		at += 2
	}
	// Version 4 first says how much to take off the end of the previous path, seven bits to a byte.
	if version == 4 {
		strip := -1
		for more := true; more; at++ {
			if at >= len(data) || strip > len(previous) {
				return nil, 0
			}
			strip, more = (strip+1)<<7|int(data[at]&0x7f), data[at]&0x80 != 0
		}
		if strip > len(previous) {
			return nil, 0
		}
		name = previous[:len(previous)-strip]
	}
	own, _, isEnded := bytes.Cut(data[at:], []byte{0})
	name, size = slices.Concat(name, own), at+len(own)+1
	if version < 4 {
		size = (size + 7) &^ 7
	}
	if !isEnded || size > len(data) || len(name) > longestPath || int(flags&lengthMask) != min(len(name), lengthMask) {
		return nil, 0
	}
	return name, size
}
