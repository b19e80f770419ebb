package cluster

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/host/download"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// mirrorVariable replaces the address of the archives, up to the version. The Action reads it too.
const mirrorVariable = "SANDVET_RELEASE_MIRROR"

const (
	fetchTimeout = 10 * time.Minute
	// mostBytes bounds an archive, and what it unpacks to.
	mostBytes = 256 << 20
)

// releasedPrograms returns a release's programs for a platform such as linux-arm64. They will run privileged on every
// node, so each must have the digest that came with this program, wherever it was found.
func releasedPrograms(ctx context.Context, own *module.Archive, platform string, say func(string)) (programs, error) {
	if own.Digests[platform+"/"+agentName] == "" {
		return nil, verdict.HostCannot(fmt.Sprintf("sandvet %s was not released for %s", own.Version, platform),
			"name only the nodes' other platform with --platform, or build sandvet from a checkout")
	}
	if platform == own.Platform {
		const fix = "unpack the release's archive again, and keep its folder whole"
		found, err := readPrograms(own.Dir)
		if err != nil {
			return nil, verdict.HostCannot("cannot read the release's programs: "+err.Error(), fix)
		} else if err := checkDigests(found, own, platform); err != nil {
			return nil, verdict.HostCannot(fmt.Sprintf("in %s, %v", own.Dir, err), fix)
		}
		return found, nil
	}
	return fetchPrograms(ctx, own, platform, say)
}

func checkDigests(found programs, own *module.Archive, platform string) error {
	for _, name := range programNames {
		if spec.DigestOf(found[name]) != "sha256:"+own.Digests[platform+"/"+name] {
			return fmt.Errorf("%s is not the program that the release %s pins", name, own.Version)
		}
	}
	return nil
}

func fetchPrograms(ctx context.Context, own *module.Archive, platform string, say func(string)) (programs, error) {
	releases, err := releasesOf(own.Repository)
	if err != nil {
		return nil, err
	}
	folder := "sandvet-" + own.Version + "-" + platform
	// The address itself may hold a password.
	described := fmt.Sprintf("%s.tar.gz, from %s,", folder, cmp.Or(releases.Host, releases.Path))
	say("fetching " + folder + ".tar.gz")
	packed, err := fetch(ctx, releases.JoinPath(own.Version, folder+".tar.gz"))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, verdict.HostCannot(described+" "+err.Error(), "set $"+mirrorVariable+" to a mirror that has it, "+
			"or leave "+strings.ReplaceAll(platform, "-", "/")+" out of --platform if no node needs it")
	}
	const fix = "find out what served this file, or set $" + mirrorVariable +
		" to where this very release is; nothing was pushed"
	found, err := unpackPrograms(packed, folder)
	if err != nil {
		return nil, verdict.HostCannot(described+" cannot be unpacked: "+err.Error(), fix)
	} else if err := checkDigests(found, own, platform); err != nil {
		return nil, verdict.HostCannot("in "+described+" "+err.Error(), fix)
	}
	return found, nil
}

// releasesOf returns the address of a repository's archives. Plain HTTP and a folder will do, since only the digests
// are trusted.
func releasesOf(repository string) (*url.URL, error) {
	address, err := url.Parse(cmp.Or(os.Getenv(mirrorVariable), "https://github.com/"+repository+"/releases/download"))
	if err != nil || !slices.Contains([]string{"https", "http", "file"}, address.Scheme) {
		return nil, verdict.BadUsage("$"+mirrorVariable+" is not a URL",
			"write one such as https://mirror.example/sandvet or file:///srv/sandvet")
	}
	return address, nil
}

func fetch(ctx context.Context, address *url.URL) (content []byte, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took over %s", fetchTimeout))
	defer cancel()
	client := download.Client{Transport: http.DefaultTransport}
	if address.Scheme == "file" {
		client.Transport = http.NewFileTransport(http.Dir("/"))
	}
	err = client.Get(ctx, address, func(body io.Reader) (err error) {
		content, err = io.ReadAll(io.LimitReader(body, mostBytes))
		return err
	})
	return content, err
}

// unpackPrograms reads the programs out of an archive's folder. Nothing of the archive is written to disk.
func unpackPrograms(packed []byte, folder string) (programs, error) {
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	found := programs{}
	err = filetree.EachMember(io.LimitReader(plain, mostBytes), func(entry *tar.Header, content io.Reader) (err error) {
		if name := strings.TrimPrefix(entry.Name, folder+"/"); slices.Contains(programNames, name) {
			found[name], err = io.ReadAll(io.LimitReader(content, mostBytes)) // a sparse file outgrows its archive
		}
		return err
	})
	return found, err
}
