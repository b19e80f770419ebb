package testkit

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// TreeOf describes all that is below a folder: each type, mode, time, content and link.
func TreeOf(dir string) map[string]string {
	tree := map[string]string{}
	Check(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		switch name := strings.TrimPrefix(path, dir+"/"); {
		case err != nil || path == dir:
		case info.Mode().Type() == fs.ModeSymlink:
			tree[name] = "-> " + Must(os.Readlink(path))
		case info.IsDir():
			tree[name] = fmt.Sprint(info.Mode(), " ", info.ModTime().UnixNano())
		default:
			tree[name] = fmt.Sprintf("%s %d %q", info.Mode(), info.ModTime().UnixNano(), Must(os.ReadFile(path)))
		}
		return err
	}))
	return tree
}

// GiveACL lets a file's owner and one more user read and write it, and returns that ACL. The file's mode then reads
// 0660, though its group has no right.
func GiveACL(path string) []byte {
	const owner, user, group = "01000600ffffffff", "0200060092100000", "04000000ffffffff"
	const mask, others = "10000600ffffffff", "20000000ffffffff"
	acl := Must(hex.DecodeString("02000000" + owner + user + group + mask + others))
	Check(unix.Setxattr(path, "system.posix_acl_access", acl, 0))
	return acl
}

// awkwardNames are those that people and programs really use, and that tools lose.
var awkwardNames = []string{
	"a", "b", "c", ".env", "with space", "tab\tbed", "new\nline", "caf\xe9", "café", "می\u200cخواهم", "-rf", "%41",
	`back\slash`, "it's", strings.Repeat("long", 40),
}

// RandomEdits draws a shell script that edits the working folder. A step that cannot be done is passed over. The
// script gives every entry a time of its own choosing, and its links all stay in the folder. With narrowsOnly, it gives
// nobody but the owner a right that they lacked, as a task's result may not.
func RandomEdits(t *rapid.T, label string, narrowsOnly bool) string {
	path := func() (quoted string, depth int) {
		parts := rapid.SliceOfN(rapid.SampledFrom(awkwardNames), 1, 3).Draw(t, label+" path")
		for i := range len(parts) - 1 {
			parts[i] = awkwardNames[len(parts[i])%3*7] // so that edits meet in a few folders
		}
		return "'./" + strings.ReplaceAll(strings.Join(parts, "/"), "'", `'\''`) + "'", len(parts) - 1
	}
	modes := []string{"600", "640", "644", "664", "755", "700", "400", "555"}
	steps := []string{"umask 022"}
	if narrowsOnly {
		modes, steps = []string{"go=", "o=", "u+x", "a-w", "u+w"}, []string{"umask 077"}
	}
	for i := range rapid.IntRange(0, 25).Draw(t, label+" steps") {
		name, depth := path()
		other, _ := path()
		// No step goes through a link, since one that was made for another depth could lead anywhere.
		step := rapid.SampledFrom([]string{
			`echo %[3]d >>%[1]s`, `echo %[3]d >>%[1]s`, `mkdir %[1]s`, `chmod -R u+w %[1]s; rm -r %[1]s`,
			`rm %[1]s; ln -s %[5]s%[2]s %[1]s`, `chmod %[4]s %[1]s; chmod u+rX %[1]s`, `touch -d @%[3]d.5 %[1]s`,
			`rm %[1]s; mkdir %[1]s`, `rm -r %[1]s; echo >%[1]s`,
		}).Draw(t, label+" step")
		steps = append(steps, fmt.Sprintf(`direct %[1]s && { `+step+`; }`, name, other, 1_600_000_000+i,
			rapid.SampledFrom(modes).Draw(t, label+" mode"), strings.Repeat("../", depth)))
	}
	return `set +e; exec 2>/dev/null
direct() { test ! -h "$1" -a ! -h "${1%/*}" -a ! -h "${1%/*/*}" && mkdir -p "${1%/*}"; }
` + strings.Join(steps, "\n") + `
find . -mindepth 1 -type d -exec chmod u+rx {} +
find . -mindepth 1 ! -type l -newermt 2024-01-01 -exec touch -d @` +
		fmt.Sprint(rapid.IntRange(1e9, 1.5e9).Draw(t, label+" time")) + `.123456789 {} +
true`
}
