package confine

import (
	"fmt"
	"os"

	"github.com/sandvet/sandvet/internal/guest/mechanism"
)

// ServeChild takes over, and never returns, if this process is one that confine or a survey started. Both programs call
// it first.
func ServeChild(args []string) {
	var err error
	switch {
	case len(args) > 2 && args[0] == enterCommand:
		os.Exit(enterAsChild(args[1], args[2:]))
	case len(args) > 3 && args[0] == toolCommand:
		os.Exit(startTool(args[1], args[2], args[3:]))
	case len(args) > 2 && args[0] == announceCommand:
		err = announce(args[1], args[2:])
	case len(args) == 2 && args[0] == attemptCommand:
		err = makeAttempts(args[1])
	case len(args) == 2 && args[0] == mechanism.TrialCommand:
		err = mechanism.RunTrial(args[1])
	default:
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandvet:", err)
		os.Exit(2)
	}
	os.Exit(0)
}
