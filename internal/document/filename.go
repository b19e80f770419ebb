package document

import (
	"net/url"
	"strings"
	"unicode/utf8"
)

// FileName is a clean, relative path that may hold any bytes. JSON can hold only UTF-8, so there any other name is
// percent-encoded, and starts with "./", as no clean path does.
type FileName string

const encodedName = "./"

// MarshalJSON also spells out each character that could act on a terminal.
func (n FileName) MarshalJSON() ([]byte, error) {
	name := string(n)
	if !utf8.ValidString(name) {
		name = encodedName + (&url.URL{Path: name}).EscapedPath()
	}
	return []byte(Quote(name)), nil
}

// UnmarshalText reads the string that MarshalJSON writes.
func (n *FileName) UnmarshalText(text []byte) (err error) {
	name, isEncoded := strings.CutPrefix(string(text), encodedName)
	if isEncoded {
		name, err = url.PathUnescape(name)
	}
	*n = FileName(name)
	return err
}
