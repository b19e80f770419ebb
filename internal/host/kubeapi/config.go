package kubeapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options choose the cluster as kubectl's flags do. Each may be empty.
type Options struct{ Kubeconfig, Context string }

const fixNoKubeconfig = "name one with --kubeconfig or $KUBECONFIG"

// New reads the kubeconfig, or else takes the account of the Pod that it runs in. It makes no connection.
func New(options Options) (*Client, error) {
	// The library's own log would repeat what a server or a plugin said, past our filter.
	klog.SetLogger(logr.Discard())
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = options.Kubeconfig, nil // migration writes to the home folder
	file, err := load(rules, options)
	if err != nil {
		return nil, err
	}
	c := &Client{}
	for _, user := range file.AuthInfos {
		c.keepSecret(user.Token, user.Password)
	}
	for _, cluster := range file.Clusters {
		c.keepSecret(cluster.ProxyURL)
	}
	// The file is not read again, since it may be a pipe. With none, the first loader looks for a Pod's account.
	overrides := &clientcmd.ConfigOverrides{CurrentContext: options.Context}
	chosen := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	if len(file.Contexts) > 0 {
		chosen = clientcmd.NewNonInteractiveClientConfig(*file, options.Context, overrides, rules)
	}
	config, err := chosen.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, verdict.HostCannot("there is no kubeconfig, so no cluster to ask", fixNoKubeconfig)
	}
	if err == nil {
		err = c.use(config, chosen)
	}
	if err != nil {
		return nil, verdict.BadUsage("the kubeconfig cannot be used: "+c.Clean(err.Error()),
			"make `kubectl get pods` work with it first")
	}
	return c, nil
}

// safeDetail matches what may be repeated of the library's error. The rest can hold the file's tokens.
var safeDetail = regexp.MustCompile(`\bline \d+|is a directory|permission denied|no such file|duplicate name`)

// load refuses whatever would have the library turn to another cluster than the one that was meant.
func load(rules *clientcmd.ClientConfigLoadingRules, options Options) (*api.Config, error) {
	named := cmp.Or(options.Kubeconfig, os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	const longestPath = 255 // one in base64 is longer
	if strings.ContainsAny(named, "\n{") || len(named) > longestPath {
		return nil, verdict.BadUsage("the kubeconfig was given as its text",
			"write it to a file, and give that file's path")
	}
	file, err := rules.Load()
	if err != nil {
		problem := fmt.Sprintf("cannot read the kubeconfig %s: %s", cmp.Or(named, clientcmd.RecommendedHomeFile),
			cmp.Or(safeDetail.FindString(err.Error()), "it does not have the form of one"))
		return nil, verdict.BadUsage(problem, "name one that `kubectl config view` can read")
	}
	contexts := slices.Sorted(maps.Keys(file.Contexts))
	wanted := cmp.Or(options.Context, file.CurrentContext)
	switch {
	case len(contexts) == 0 && named != "":
		return nil, verdict.HostCannot("there is no kubeconfig with a context at "+named, fixNoKubeconfig)
	case len(contexts) == 0 && wanted == "":
		return file, nil
	case wanted == "":
		return nil, verdict.BadUsage("the kubeconfig has no current context",
			"choose one with --kube-context, such as "+contexts[0])
	case !slices.Contains(contexts, wanted):
		return nil, verdict.BadUsage(fmt.Sprintf("the kubeconfig has no context %q", wanted),
			document.Suggest(wanted, contexts))
	}
	return file, nil
}

func (c *Client) use(config *rest.Config, chosen clientcmd.ClientConfig) (err error) {
	if c.Namespace, _, err = chosen.Namespace(); err != nil {
		return err
	}
	config.UserAgent = "sandvet/" + module.Release()
	// This is the innermost wrapper, so it also sees a token that a plugin or a file gave.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &tokenWatcher{next, c} })
	if c.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return errors.New("its server is not a URL") // the library's words repeat it, with any password
	}
	password, _ := c.base.User.Password()
	c.keepSecret(password)
	c.Server = (&url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: strings.TrimSuffix(c.base.Path, "/")}).String()
	c.config = config
	transport, err := rest.TransportFor(config)
	// The transport adds the token to any request, so a redirect could send it elsewhere.
	c.http = &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return err
}

// RunsPlugin reports whether the kubeconfig names a program that gets its credentials.
func (c *Client) RunsPlugin() bool { return c.config.ExecProvider != nil }

type tokenWatcher struct {
	next   http.RoundTripper
	client *Client
}

func (w *tokenWatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	_, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	w.client.keepSecret(token)
	return w.next.RoundTrip(request)
}
