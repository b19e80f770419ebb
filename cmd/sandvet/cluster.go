package main

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandvet/sandvet/internal/command/cluster"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/kubernetes"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/prove"
	"github.com/sandvet/sandvet/internal/verdict"
)

func clusterCommand(shared *sharedFlags) *cobra.Command {
	options := cluster.InitOptions{Progress: say}
	initialize := &cobra.Command{
		Use:   "init --registry REPOSITORY",
		Short: "Push the agent's and the probe's images, pin them, and print the namespace and RBAC to apply",
		Long: `Make the agent's and the probe's images, push them, and pin them in the lock. It needs no Docker.
A sandvet from a release's archive uses that release's programs, and any other builds them with Go.
It prints the namespace and the RBAC for ` + "`verify --engine kubernetes`" + `, and applies nothing.`,
		Example: "  sandvet cluster init --registry registry.example/team/sandvet > sandvet-rbac.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Profile, options.Class = shared.profile, shared.class
			if shared.format != "text" {
				return verdict.BadUsage("this command prints only YAML", "leave out --format")
			}
			text, err := cluster.Init(command.Context(), options)
			if err == nil {
				_, err = os.Stdout.Write(text)
			}
			return err
		},
	}
	flags := initialize.Flags()
	flags.StringVar(&options.Registry, "registry", "",
		"the `repository` for both images, which every node can pull from")
	flags.StringSliceVar(&options.Platforms, "platform", image.NodePlatforms, "the `platforms` that the nodes have")
	flags.StringVar(&options.Namespace, "namespace", "", "the `name` of the Pods' namespace, in place of the class's")
	flags.StringVar(&options.Own, "agent-namespace", "",
		"the `name` of sandvet's own namespace (default the lock's, or "+cluster.DefaultNamespace+")")
	addInsecureFlag(flags, &options.Insecure)

	command := &cobra.Command{
		Use: "cluster", Short: "Set a Kubernetes cluster up for `verify --engine kubernetes`", Args: cobra.NoArgs,
		Example: initialize.Example,
		RunE: func(*cobra.Command, []string) error {
			return verdict.BadUsage("`sandvet cluster` needs a command", "write `sandvet cluster init`")
		},
	}
	command.AddCommand(initialize)
	return command
}

func agentCommand() *cobra.Command {
	return &cobra.Command{
		Use: kubernetes.AgentCommand, Short: "What the Job on each node runs", Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return prove.Agent(command.Context(), say) },
	}
}

func addInsecureFlag(flags *pflag.FlagSet, allowed *bool) {
	flags.BoolVar(allowed, "insecure-registry", false,
		"allow plain HTTP, on which anyone in between can choose the image")
}

// addClusterFlags takes the flag that makes them count.
func addClusterFlags(flags *pflag.FlagSet, named *project.Cluster, with string) {
	flags.StringVar(&named.Kubeconfig, "kubeconfig", "",
		"for "+with+", the kubeconfig `file`; the default is as for kubectl")
	flags.StringVar(&named.Context, "kube-context", "", "for "+with+", the `name` of a context in it")
	flags.StringVar(&named.Namespace, "namespace", "",
		"for "+with+", the `name` of the namespace, in place of the class's or the kubeconfig's")
}

const withKubernetes = "--engine " + kubernetes.Name

// engineFlags are for a command that looks after a host, or else a cluster.
type engineFlags struct {
	name    string
	cluster project.Cluster
}

func (e *engineFlags) register(command *cobra.Command, usage string) {
	command.Flags().StringVar(&e.name, "engine", engines.Default(), usage)
	addClusterFlags(command.Flags(), &e.cluster, withKubernetes)
}

// options returns nil for a host.
func (e *engineFlags) options(shared *sharedFlags) (*cluster.Options, error) {
	if e.name == kubernetes.Name {
		return &cluster.Options{Profile: shared.profile, Class: shared.class, Cluster: e.cluster}, nil
	} else if _, err := engines.New(e.name); err != nil {
		return nil, err
	}
	return nil, e.cluster.Validate(withKubernetes)
}
