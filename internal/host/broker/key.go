package broker

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// A key that is shorter would be found in innocent answers.
const shortestKey, longestKey = 8, 8 << 10

// Key is what the broker needs to call a service.
type Key struct {
	// header is the value that is sent, and secret the key in it.
	header, secret string
	echoes         func() *echoes
	// roots is nil for the host's own.
	roots *x509.CertPool
}

// ReadKey reads a service's files. Its errors name no path, since a key may have been pasted in its place.
func ReadKey(dir, name string, service spec.Service) (*Key, error) {
	text, err := readText(dir, service.Secret)
	text = strings.TrimSpace(text)
	if err == nil && (len(text) < shortestKey || len(text) > longestKey ||
		strings.ContainsFunc(text, func(char rune) bool { return char <= ' ' || char > '~' })) {
		err = fmt.Errorf("it must hold one word of %d to %d ASCII characters", shortestKey, longestKey)
	}
	if err != nil {
		return nil, verdict.BadUsage(fmt.Sprintf("the secret file of the service %s cannot be used: %v", name, err),
			"put the key alone in the file that `secret` names; a word such as Bearer goes under `scheme`")
	}
	key := &Key{header: strings.TrimSpace(service.Scheme + " " + text), secret: text}
	key.echoes = sync.OnceValue(func() *echoes { return echoesOf(key.secret) })
	if service.CA == "" {
		return key, nil
	}
	key.roots = x509.NewCertPool()
	text, err = readText(dir, service.CA)
	if added := key.roots.AppendCertsFromPEM([]byte(text)); !added {
		return nil, verdict.BadUsage(
			fmt.Sprintf("the ca file of the service %s cannot be used: %v", name, cmp.Or(err, errNoCertificate)),
			"name a PEM file with your authority's certificate, or leave `ca` out for the host's authorities")
	}
	return key, nil
}

var errNoCertificate = errors.New("it holds no certificate")

// IsIn reports whether data holds the key.
func (k *Key) IsIn(data []byte) bool { return bytes.Contains(data, []byte(k.secret)) }

func readText(dir, path string) (string, error) {
	const largest = 4 << 20
	if dir == "" {
		return "", fs.ErrNotExist
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	var data []byte
	file, err := sys.Open(path)
	if err == nil {
		defer file.Close()
		_ = file.SetReadDeadline(time.Now().Add(time.Second)) // only a pipe has one, or needs one
		data, err = io.ReadAll(transform.NewReader(io.LimitReader(file, largest), unicode.BOMOverride(transform.Nop)))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return string(data), err
}
