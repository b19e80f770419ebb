package control

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

func checkRuntimeFlags(r *review) {
	for i, text := range r.spec.Runtime.Flags {
		flag, field := spec.ParseFlag(text), item("/runtime/flags", i)
		values, known := spec.AllowedFlags[flag.Name]
		switch {
		case r.spec.AllowsFlag(flag):
		case flag.Name == "":
			r.fail(RuntimeFlag, field, fmt.Sprintf("%q is not a flag", text),
				"write each flag as one item, --name=value")
		case known:
			r.fail(RuntimeFlag, field, fmt.Sprintf("the flag %s is not on the allowlist", text),
				fmt.Sprintf("remove it, or write --%s=%s", flag.Name, values[0]))
		default:
			r.fail(RuntimeFlag, field, fmt.Sprintf("the flag --%s is not on the allowlist", flag.Name),
				"remove it, or "+document.Suggest(flag.Name, slices.Sorted(maps.Keys(spec.AllowedFlags))))
		}
	}
}
