package document

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandvet/sandvet/internal/verdict"
)

// ReadFile parses the one document in a file. The fix goes into the error for a file that does not exist.
func ReadFile(path, fixWhenMissing string) (*Node, error) {
	return ReadFileThrough(path, fixWhenMissing, io.Discard)
}

// ReadFileThrough is ReadFile, and also copies the bytes that it read, so that a digest is of just what was parsed.
func ReadFileThrough(path, fixWhenMissing string, copyTo io.Writer) (*Node, error) {
	file, err := open(path, fixWhenMissing)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(path, io.TeeReader(file, copyTo))
}

// Read parses the one document in a stream.
func Read(name string, stream io.Reader) (*Node, error) {
	text, err := ReadText(name, stream)
	if err != nil {
		return nil, err
	}
	return parse(name, text)
}

// ReadTextFile is ReadText for a file.
func ReadTextFile(path, fixWhenMissing string) (string, error) {
	return ReadTextFileUpTo(MaxBytes, path, fixWhenMissing)
}

// ReadTextFileUpTo has a limit of its own.
func ReadTextFileUpTo(limit int, path, fixWhenMissing string) (string, error) {
	file, err := open(path, fixWhenMissing)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadTextUpTo(limit, path, file)
}

func open(path, fixWhenMissing string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, verdict.BadInput(verdict.Position{File: path}, "there is no such file", fixWhenMissing)
	} else if err != nil {
		return nil, Unreadable(path, err)
	}
	return file, nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ReadText takes UTF-8, or UTF-16 with a byte-order mark, and any line ending.
func ReadText(name string, stream io.Reader) (string, error) {
	return ReadTextUpTo(MaxBytes, name, stream)
}

// ReadTextUpTo has a limit of its own. Text that is refused for its size or its encoding is still returned, so that a
// caller can tell what kind of file it was.
func ReadTextUpTo(limit int, name string, stream io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(stream, int64(2*limit+1))) // UTF-16 takes twice the room
	if err == nil && len(data) <= 2*limit {
		data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	}
	if err != nil {
		return "", Unreadable(name, err)
	}
	text := string(data)
	if strings.Contains(text, "\r") {
		text = lineEnds.Replace(text)
	}
	switch {
	case len(data) >= limit:
		return text, TooLarge(name, limit)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return text, verdict.BadInput(verdict.Position{File: name}, "the file is not UTF-8 text", "save it as UTF-8")
	}
	return text, nil
}

// TooLarge is the error for a file that is past a limit.
func TooLarge(name string, limit int) error {
	return verdict.BadInput(verdict.Position{File: name},
		fmt.Sprintf("the file is too large: the size limit is %d MiB", limit>>20),
		"check that it is the right one, or split it")
}

// Unreadable words an error from the file system.
func Unreadable(name string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return verdict.BadInput(verdict.Position{File: name}, "cannot read it: "+err.Error(),
		"name a file that this user can read")
}
