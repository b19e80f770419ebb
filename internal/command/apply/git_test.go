package apply

import (
	"bytes"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

const repository = `git init -q -b main; git config user.name A; git config user.email a@example.com
	git config gc.auto 0; git config maintenance.auto false; echo >file; git add -A; git commit -qm first; `

func TestGitsDataIsApplied(t *testing.T) {
	j := newJob(t, repository+"git init -q vendor/lib; echo vendor >.gitignore; git config rerere.enabled true")
	j.skip = []string{"**/next"} // which is not meant for the branch
	for _, task := range []string{
		"git checkout -qb next; echo more >>file; git commit -qam second; git tag -am tag v1",
		"echo >>file; git stash -q; git checkout -q main; git merge -q --no-ff -m merge next; git reset -q HEAD",
		"mkdir -p long/$(seq -s '' 90); echo >long/$(seq -s '' 90)/a; echo >z; git add -N .",
		"git update-index --index-version 4; git add -A", "git update-index --split-index; echo >>z; git add z",
		"git gc -q; echo built >>.git/info/exclude", "rm -rf vendor",
	} {
		assert.NilError(t, j.run(task), task)
	}
	j.has(`git fsck --no-dangling; test "$(git log --format=%s -1 main)" = merge`)
}

func TestAnIndexCannotHaveGitWriteAHook(t *testing.T) {
	for _, setUp := range []string{
		"", "git update-index --index-version 4", "rm -rf .git; git init -q --object-format=sha256",
	} {
		j := newJob(t, repository+setUp)
		assert.NilError(t, j.run("mkdir -p .gix/hooks xx; echo | tee .gix/hooks/post-checkout xx/a; git add -A"), setUp)
		// git does not look at the index's checksum, so this is all that a task has to do.
		j.refuses("sed -i s/.gix/.gIt/ .git/index", `it lists ".gIt/hooks/post-checkout"`)
		j.refuses("sed -i s,xx/a,../a, .git/index", `it lists "../a"`)
		j.refuses("truncate -s 120 .git/index", "not an index in a form that")
	}
}

func FuzzCheckIndex(f *testing.F) {
	zeros := strings.Repeat("\x00", 61)
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + zeros + "\x01\x00a" + zeros + zeros))
	f.Fuzz(func(t *testing.T, index []byte) {
		if err := checkIndex(index, 20); err == nil {
			assert.Assert(t, bytes.HasPrefix(index, []byte("DIRC")))
		}
	})
}

func TestNothingThatGitWouldRunIsApplied(t *testing.T) {
	const notData, leadsThere, isNew = "not known to be data", "a setting of git's leads there", "a new repository"
	for _, test := range []struct{ setUp, task, problem string }{
		{"", "echo >.git/hooks/pre-commit", notData},
		{"echo >.git/hooks/pre-commit", "chmod +x .git/hooks/pre-commit", notData},
		{"echo >.git/hooks/pre-commit", "rm .git/hooks/pre-commit", notData},
		{"", "git config core.fsmonitor ./x", notData},
		{"", "echo ../other >.git/commondir", notData},
		{"", "echo /other >.git/objects/info/alternates", notData},
		{"", "mkdir .git/rebase-merge; echo exec x >.git/rebase-merge/git-rebase-todo", notData},
		{"", "echo 0 ../../secret >.git/MERGE_RR", "would copy into the repository"},
		{"rm -rf .git; git config --global include.path job/more", "echo >more", leadsThere},
		{"git config alias.x '!$(git rev-parse --show-toplevel)/x.sh'", "echo >x.sh", leadsThere},
		{"git config filter.x.clean 'sh file'", "echo >>file", leadsThere},
		{`git config filter.x.clean 'sh "f.sh"'`, "echo >f.sh", leadsThere},
		{`git config filter.x.clean '"$PWD/f" %f'`, "echo >f", leadsThere},
		{"git config filter.x.clean 'cd tools && sh f'; mkdir tools", "echo >tools/f", leadsThere},
		{"git config filter.x.clean 'python3 -m tools.f'; mkdir tools", "echo >tools/f.py", leadsThere},
		{"", "ln -s ../../file .git/refs/link", "a link inside"},
		{"", "rm -rf .git", "removes a repository"},
		{"", "git init -q inner", isNew},
		{"", "mkdir inner; echo gitdir: ../x >inner/.GIT", isNew},
		{"", "git init -q --bare looks-harmless", isNew},
		{"git init -q --bare half; rm half/HEAD", "echo ref: refs/heads/x >half/HEAD", isNew},
		{"git init -q --bare bare", "echo >>bare/config", notData},
		{"git init -q --separate-git-dir .git/elsewhere inner", "echo >.git/elsewhere/hooks/post-merge", notData},
		{"git init -q --separate-git-dir .git/elsewhere inner", "echo gitdir: ../x >inner/.git", "replaces or removes"},
		{"git config core.hooksPath 'my hooks'", "mkdir 'my hooks'; echo >'my hooks/pre-push'", leadsThere},
		{"git config core.hooksPath tools/hooks", "mkdir -p mine/hooks; ln -s mine tools", leadsThere},
		{"git config --global core.hooksPath .githooks", "mkdir .githooks", leadsThere},
		{"git config core.hooksPath .husky/_; mkdir -p .husky/_", "echo >.husky/pre-commit", leadsThere},
		{"git config include.path ../shared.conf", "echo >shared.conf", leadsThere},
		{"git config include.path ../a; git config -f a core.hooksPath h; mkdir h", "echo >h/pre-push", leadsThere},
		{"git config filter.x.clean 'python3 tools/clean.py %f'; mkdir tools", "echo >tools/clean.py", leadsThere},
		{"ln -s ../../check .git/hooks/pre-commit; ln -s file check", "echo >>file", leadsThere},
		{"ln -s ../../check .git/hooks/pre-commit; ln -s file check", "echo >x; ln -sf x check", leadsThere},
		{"rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks", "echo >hooks/pre-push", leadsThere},
	} {
		newJob(t, repository+test.setUp).refuses("echo >innocent; "+test.task, test.problem)
	}

	j := newJob(t, repository+"mkdir -p web/hooks; git config core.hooksPath web/hooks")
	j.dir += "/web"
	j.refuses("echo >hooks/pre-commit", leadsThere)
	assert.NilError(t, j.run("echo >innocent"))
}
