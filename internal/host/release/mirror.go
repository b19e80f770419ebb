package release

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/host/download"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// MirrorVariable replaces the official address, up to and including /releases.
const MirrorVariable = "SANDVET_GVISOR_MIRROR"

const official = "https://storage.googleapis.com/gvisor/releases"

// errAbsent is only ever a 404 for a checksum. Any other refusal must not pass for an architecture that is not there.
var errAbsent = errors.New("the release has no such file")

func mirror() (*url.URL, error) {
	address, err := url.Parse(cmp.Or(os.Getenv(MirrorVariable), official))
	if err != nil || address.Host == "" {
		return nil, verdict.BadUsage("$"+MirrorVariable+" is not a URL",
			"write one such as https://mirror.example/gvisor/releases")
	}
	return address, nil
}

// mirrorName leaves out any password.
func mirrorName() string {
	address, err := mirror()
	if err != nil {
		return "$" + MirrorVariable
	}
	return address.Host
}

// httpsOnly also sees each redirect. Over plain HTTP, anyone on the path could choose both a file and its checksum.
type httpsOnly struct{}

func (httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !sys.IsLoopback(request.URL.Hostname()) {
		return nil, errors.New("plain HTTP is allowed only on loopback")
	}
	return transport.RoundTrip(request)
}

// Tests replace these, so that none waits, and none can reach anything even if the guard is broken.
var (
	transport = http.DefaultTransport
	client    = download.Client{Transport: httpsOnly{}}
)

// remote is one file of a release.
type remote struct{ version, architecture, name string }

func (r remote) refuse(problem string) error {
	return verdict.HostCannot(
		fmt.Sprintf("%s of gVisor %s for %s, from %s, %s", r.name, r.version, r.architecture, mirrorName(), problem),
		"try again, or set $"+MirrorVariable+" to a mirror that has the release")
}

// read gives take the file's content, again after each download that was cut. If absent is set, it stands for a 404.
func (r remote) read(ctx context.Context, absent error, take func(content io.Reader) error) error {
	address, err := mirror()
	if err != nil {
		return err
	}
	err = client.Get(ctx, address.JoinPath("release", r.version, r.architecture, r.name), take)
	local, isLocal := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return nil
	case isLocal:
		return cannotWrite(local)
	case absent != nil && download.IsNotFound(err):
		return absent
	default:
		return r.refuse(err.Error())
	}
}

var checksumLine = regexp.MustCompile(`^([0-9a-fA-F]{128})(\s|$)`)

func (r remote) checksum(ctx context.Context) (string, error) {
	r.name += ".sha512"
	var text []byte
	err := r.read(ctx, errAbsent, func(content io.Reader) (err error) {
		text, err = io.ReadAll(io.LimitReader(content, 4096))
		return err
	})
	if err != nil {
		return "", err
	}
	found := checksumLine.FindSubmatch(text)
	if found == nil {
		return "", r.refuse("is not a checksum, and may be an error page")
	}
	return strings.ToLower(string(found[1])), nil
}

// save leaves a file that failed for its caller to remove, with the folder.
func (r remote) save(ctx context.Context, path string) error {
	published, err := r.checksum(ctx)
	if err != nil {
		return err
	}
	hash, isPage := sha512.New(), false
	err = r.read(ctx, nil, func(content io.Reader) error {
		hash.Reset()
		if err := os.RemoveAll(path); err != nil {
			return err
		}
		buffered := bufio.NewReader(content)
		start, _ := buffered.Peek(512) // the copy meets the same error
		isPage = len(start) > 0 && strings.HasPrefix(http.DetectContentType(start), "text/")
		return write(path, io.TeeReader(buffered, hash))
	})
	switch {
	case err != nil || hex.EncodeToString(hash.Sum(nil)) == published:
		return err
	case isPage:
		return r.refuse("is text, such as an error page, and does not match its published SHA-512")
	default:
		return r.refuse("does not match its published SHA-512")
	}
}
