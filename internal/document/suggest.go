package document

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest words the fix for a name that is not one of the known ones.
func Suggest(name string, known []string) string {
	plain := strings.NewReplacer("-", "", "_", "").Replace
	best, bestDistance := "", len(name)/3+2
	for _, candidate := range known {
		distance := levenshtein.ComputeDistance(plain(strings.ToLower(name)), plain(strings.ToLower(candidate)))
		if len(name) > 3 && strings.HasPrefix(candidate, name) {
			distance = min(distance, 2) // an abbreviation
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	const longestUsefulList = 20
	switch {
	case best != "":
		return fmt.Sprintf("did you mean %q?", best)
	case len(known) > longestUsefulList:
		return "use a name such as " + strings.Join(known[:longestUsefulList/2], ", ")
	default:
		return "use one of: " + strings.Join(known, ", ")
	}
}
