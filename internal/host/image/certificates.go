package image

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sandvet/sandvet/internal/verdict"
)

// dockerCertificates has a folder for each registry whose authority, or client certificate, Docker has been given.
const dockerCertificates = "/etc/docker/certs.d"

// transportFor reaches a registry as Docker on this host would.
func transportFor(registry string, options Options) (http.RoundTripper, error) {
	if options.transport != nil {
		return options.transport, nil
	}
	folder := filepath.Join(cmp.Or(options.certificates, dockerCertificates), registry)
	// A user who may not look there gets the system's authorities alone, as with no such folder.
	files, _ := os.ReadDir(folder)
	if len(files) == 0 {
		return remote.DefaultTransport, nil
	}
	authorities, err := x509.SystemCertPool()
	config := &tls.Config{RootCAs: authorities}
	for _, file := range files {
		if err == nil {
			err = addCertificate(config, filepath.Join(folder, file.Name()))
		}
	}
	if err != nil {
		return nil, verdict.BadUsage("a certificate in "+folder+" cannot be used: "+err.Error(), "correct or remove it")
	}
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	return transport, nil
}

func addCertificate(config *tls.Config, path string) (err error) {
	if name, isClients := strings.CutSuffix(path, ".cert"); isClients {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(path, name+".key"); err == nil {
			config.Certificates = append(config.Certificates, pair)
		}
	} else if filepath.Ext(path) == ".crt" {
		var text []byte
		if text, err = os.ReadFile(path); err == nil {
			config.RootCAs.AppendCertsFromPEM(text) // Docker too passes over what is no certificate
		}
	}
	if errors.Is(err, os.ErrPermission) {
		return nil
	}
	return err
}
