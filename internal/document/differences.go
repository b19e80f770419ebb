package document

import (
	"slices"
	"strconv"
)

// Differences returns a JSON pointer to each value that two trees do not share. A nil Node is a value that is missing.
func Differences(a, b *Node) []string { return differences("", a, b) }

func differences(pointer string, a, b *Node) (found []string) {
	if a == nil || b == nil || a.Kind != b.Kind || a.Text != b.Text || len(a.Items) != len(b.Items) {
		return []string{pointer}
	}
	for i := range a.Items {
		found = append(found, differences(pointer+"/"+strconv.Itoa(i), a.Items[i], b.Items[i])...)
	}
	var keys []string
	for _, entry := range slices.Concat(a.Entries, b.Entries) {
		keys = append(keys, entry.Key.Text)
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		found = append(found, differences(pointer+Pointer(key), a.Get(key), b.Get(key))...)
	}
	return found
}
