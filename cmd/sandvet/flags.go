package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// namesOneThing are the flags that say what to work on, or where a result goes. If a second value replaced the first,
// part of what was asked for would be left out without a word. A setting, such as --format, may be overridden.
var namesOneThing = []string{
	"class", "in", "out", "record", "tool", "from", "image", "host", "key", "attestation", "kubeconfig", "kube-context",
	"namespace", "nodes", "registry", "agent-namespace", "socket", "group",
}

var errRepeated = errors.New("it takes one value, and was given two")

type onlyOnce struct {
	pflag.Value
	isSet bool
}

func (o *onlyOnce) Set(value string) error {
	if o.isSet && value != o.String() {
		return errRepeated
	}
	o.isSet = true
	return o.Value.Set(value)
}

func refuseRepeats(command *cobra.Command) {
	for _, flags := range []*pflag.FlagSet{command.Flags(), command.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) {
			if slices.Contains(namesOneThing, flag.Name) {
				flag.Value = &onlyOnce{Value: flag.Value}
			}
		})
	}
	for _, below := range command.Commands() {
		refuseRepeats(below)
	}
}

// repeatedFlag returns the name of the flag that an error refuses a second value for, or "".
func repeatedFlag(err error) string {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.Is(err, errRepeated) {
		return invalid.GetFlag().Name
	}
	return ""
}
