package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authorization "k8s.io/api/authorization/v1"
	rbac "k8s.io/api/rbac/v1"

	"github.com/sandvet/sandvet/internal/command/doctor"
	"github.com/sandvet/sandvet/internal/command/reconcile"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/host/kubeapi"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options name a profile and its cluster.
type Options struct {
	Profile, Class string
	Cluster        project.Cluster
}

// opened is a cluster, with the namespaces that a run would use.
type opened struct {
	engine *kubernetes.Engine
	users  []string
}

func open(ctx context.Context, options Options) (*opened, error) {
	lock, err := lockfile.Load(lockfile.Beside(options.Profile))
	if err != nil {
		return nil, err
	}
	c := &opened{engine: &kubernetes.Engine{}}
	c.engine.Options, c.engine.Pins = options.Cluster.Options, lock.Cluster
	if err := c.engine.Connect(ctx); err != nil {
		return nil, err
	}
	c.users, err = usersNamespaces(ctx, options.Profile, options.Class, options.Cluster.Namespace,
		c.engine.Client().Namespace)
	return c, err
}

// Reconcile removes what any run made in those namespaces, and is past its deadline. The cluster does that by itself,
// unless its controllers have stopped.
func Reconcile(ctx context.Context, options Options) (*reconcile.Result, error) {
	c, err := open(ctx, options)
	if err != nil {
		return nil, err
	}
	removed, err := pods.Remove(ctx, c.engine.Client(), append(c.users, c.engine.Pins.Namespace))
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		return nil, err
	}
	return &reconcile.Result{Removed: append([]string{}, removed...), Stuck: err}, nil
}

// Examine finds what `verify` would lack. It stores nothing in the cluster.
func Examine(ctx context.Context, options Options) (checks doctor.Checks, err error) {
	c, err := open(ctx, options)
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		checks.Add("cluster", "", err)
		return checks, nil
	} else if err != nil {
		return nil, err
	}
	own := c.engine.Pins.Namespace
	for _, account := range []string{kubernetes.VerifierAccount, kubernetes.AgentAccount} {
		rights, asker := kubernetes.RightsOf[account], asker{client: c.engine.Client(), who: "this user"}
		if account == kubernetes.AgentAccount {
			asker.who, asker.home = "the agent", own
		}
		err := cmp.Or(asker.ask(ctx, &checks, "", rights.Cluster), asker.ask(ctx, &checks, own, rights.Own))
		for _, namespace := range c.users {
			err = cmp.Or(err, asker.ask(ctx, &checks, namespace, rights.Users))
		}
		if err != nil {
			checks.Add("rights", "", err)
			return checks, ctx.Err()
		}
	}
	checks.Add("listener", "no NetworkPolicy keeps a probe from reaching it", c.engine.RequireOpenListener(ctx))
	reason, err := c.engine.WhyNoAgent(ctx)
	if reason != "" {
		err = verdict.HostCannot(reason, "allow its Pod; until then, what needs a witness on the node is not run")
	}
	checks.Add("agent", "its Pod is accepted in "+own+"; only `sandvet verify` shows that it starts", err)
	return checks, ctx.Err()
}

const fixRights = kubernetes.FixApply + ", and use the account " + kubernetes.VerifierAccount + " or bind its roles"

// asker asks the cluster about one account.
type asker struct {
	client *kubeapi.Client
	who    string
	// home is the agent's namespace, and empty for whoever has the kubeconfig.
	home string
}

// ask adds one check for each right that is missing, or else one for them all.
func (a asker) ask(ctx context.Context, checks *doctor.Checks, namespace string, rules []rbac.PolicyRule) error {
	where, before := "across the cluster", len(*checks)
	if namespace != "" {
		where = "in the namespace " + namespace
	}
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				asked := &authorization.ResourceAttributes{Namespace: namespace, Verb: verb, Group: rule.APIGroups[0]}
				asked.Resource, asked.Subresource, _ = strings.Cut(resource, "/")
				if allowed, err := a.may(ctx, asked); err != nil {
					return err
				} else if !allowed {
					checks.Add("rights", "",
						verdict.HostCannot(fmt.Sprintf("%s may not %s %s %s", a.who, verb, resource, where),
							fixRights))
				}
			}
		}
	}
	if len(*checks) == before && rules != nil {
		checks.Add("rights", a.who+" has all that it needs "+where, nil)
	}
	return nil
}

func (a asker) may(ctx context.Context, asked *authorization.ResourceAttributes) (bool, error) {
	reviews := kubeapi.Resource{Version: "authorization.k8s.io/v1", Plural: "selfsubjectaccessreviews"}
	review := &authorization.SubjectAccessReview{Spec: authorization.SubjectAccessReviewSpec{ResourceAttributes: asked}}
	if a.home != "" {
		reviews.Plural, reviews.Namespace = "localsubjectaccessreviews", asked.Namespace
		review.Spec.User = "system:serviceaccount:" + a.home + ":" + kubernetes.AgentAccount
		review.Spec.Groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + a.home,
			"system:authenticated"}
	}
	answer, err := kubeapi.Create(ctx, a.client, reviews, review, nil)
	return err == nil && answer.Status.Allowed, err
}
