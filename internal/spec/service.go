package spec

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Service is an API that the broker calls for the task, with a key that never enters the sandbox.
type Service struct {
	// URL is the start of all that the key is sent to.
	URL string `json:"url"`
	// Header carries the key, after Scheme and a space if there is one, as in "Bearer KEY".
	Header string `json:"header"`
	Scheme string `json:"scheme,omitempty"`
	// Secret is the file that holds the key. CA, if set, holds the only authorities that the server may come from.
	Secret string `json:"secret"`
	CA     string `json:"ca,omitempty"`
}

// Endpoint reads the URL, and gives its path no last slash. The error repeats none of it, since it may hold a key.
func (s Service) Endpoint() (*url.URL, Destination, error) {
	base, err := url.Parse(s.URL)
	switch {
	case err != nil || base.Host == "":
		return nil, Destination{}, errors.New("it is not a URL")
	case base.Scheme != "https":
		return nil, Destination{}, errors.New("it is not https, so anybody on the way could read the key")
	case base.User != nil || strings.ContainsAny(s.URL, "?#"):
		return nil, Destination{}, errors.New("it has a user, a query or a fragment")
	case !IsPlainPath(base.Path):
		return nil, Destination{}, errors.New("its path has a dot segment, or an escape that servers read differently")
	}
	server, err := ParseDestination(base.Hostname() + ":" + cmp.Or(base.Port(), "443"))
	if strings.HasPrefix(base.Host, "[") {
		err = ErrAddressLiteral
	}
	base.Path, base.RawPath = strings.TrimRight(base.Path, "/"), strings.TrimRight(base.RawPath, "/")
	return base, server, err
}

var (
	// climbing matches a segment that some server takes for "." or "..", as Tomcat does "..;x".
	climbing = regexp.MustCompile(`/[. ]*\.[. ]*($|[/;?#])`)
	// decodedAgain matches what a second round of decoding, or a server on Windows, would make a separator or a dot of.
	decodedAgain = regexp.MustCompile(`(?i)[\x00-\x1f\x7f\\]|%(2e|2f|5c|25|u|c0|00)`)
)

// IsPlainPath reports whether a decoded path stays below its start, however a server reads it.
func IsPlainPath(path string) bool {
	folded := norm.NFKC.String(path)
	return utf8.ValidString(path) && !climbing.MatchString(folded) && !decodedAgain.MatchString(folded)
}

// ServiceVariable returns the name of the variable that tells a task where a service is.
func ServiceVariable(name string) string {
	return "SANDVET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_URL"
}

// ServiceURL returns the value of that variable, which stands for the service's own URL.
func ServiceURL(name string) string { return "http://" + BrokerAddress.String() + "/" + name }

// PrivateNames describes each private destination, for a report. The Egress may be nil.
func (e *Egress) PrivateNames() (lines []string) {
	private := orEmpty(e).Private
	for _, name := range slices.Sorted(maps.Keys(private)) {
		lines = append(lines, name+" at "+strings.Join(private[name], ", "))
	}
	return lines
}

// ServiceNames describes each service, for a report. The Egress may be nil.
func (e *Egress) ServiceNames() (lines []string) {
	services := orEmpty(e).Services
	for _, name := range slices.Sorted(maps.Keys(services)) {
		if base, _, err := services[name].Endpoint(); err == nil {
			name += " at " + base.String()
		}
		lines = append(lines, name)
	}
	return lines
}
