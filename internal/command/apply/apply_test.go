package apply

import (
	"maps"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestNoModeIsWidened(t *testing.T) {
	j := newJob(t, `echo a | tee env renamed opened script shared >/dev/null; mkdir -m 700 keys
		chmod 600 env renamed opened script; chmod 664 shared`)
	assert.NilError(t, j.run(`test "$(stat -c %a env keys)" = "$(printf '600\n700')"
		echo b | tee -a env shared new keys/new everyones setuid >/dev/null; mv new renamed
		chmod 666 opened everyones; chmod +x script; chmod 755 keys; chmod 6755 setuid`))
	j.has(`test "$(echo $(stat -c %a env renamed opened script shared keys keys/new everyones setuid))" = \
		"600 600 600 700 664 700 644 644 755"`)

	filetree.Umask = 0o077
	assert.NilError(t, j.run(`mkdir folder; echo >folder/file; echo >>shared`))
	j.has(`test "$(echo $(stat -c %a folder folder/file shared))" = "700 600 664"`)
}

func TestAnACLIsKept(t *testing.T) {
	j := newJob(t, "echo >env; chmod 600 env")
	acl := testkit.GiveACL(j.dir + "/env")
	assert.NilError(t, j.run("echo more >>env"))
	kept := make([]byte, len(acl))
	testkit.Must(unix.Getxattr(j.dir+"/env", "system.posix_acl_access", kept))
	assert.DeepEqual(t, kept, acl)
}

func TestASetgidFolderPassesItsGroupOn(t *testing.T) {
	j := newJob(t, "mkdir shared; chgrp 4242 shared 2>/dev/null || true; chmod 2770 shared")
	assert.NilError(t, j.run("mkdir -p shared/new/deep; echo | tee shared/a shared/new/deep/a"))
	j.has(`test -g shared -a -g shared/new/deep; test $(find shared -printf '%G\n' | sort -u | wc -l) = 1`)
}

func TestOnlySafeLinksComeBack(t *testing.T) {
	j := newJob(t, `mkdir -p a/b; ln -s /etc mine; ln -s a/b/.. through-folder`)
	assert.NilError(t, j.run(`ln -s /bin/python python3; ln -s python3 python; ln -s ../../python a/b/up; ln -s . here
		ln -s nowhere/yet dangling; ln -s loop loop; ln -s a/../a/b zigzag`))
	j.has(`test "$(readlink python3) $(readlink a/b/up) $(readlink mine)" = "/bin/python ../../python /etc"`)
	for _, target := range []string{
		"..", "a/../..", "here/..", "mine", "mine/passwd", "nowhere/../a", "/", "/data", "/bin", "/workspace/a",
		"/bin/../bin/python", "python/x", "loop/../..", strings.Repeat("here/", 41) + "..",
	} {
		j.refuses("echo >other; ln -s "+target+" new", "new it is a link that leads out")
	}
	j.refuses("rm zigzag; rm -r a/b; ln -s .. a/b", "through-folder it is a link that now leads out")
	j.skip = []string{"mine"}
	j.refuses("ln -s mine/passwd new", "new it is a link that leads out")
	j.refuses("mkfifo pipe", "pipe it is a FIFO")
}

func TestWhatIsSkippedStaysAsItWas(t *testing.T) {
	j := newJob(t, `mkdir -p .venv pkg/cache; echo mine | tee .venv/a pkg/cache/a pkg/code >/dev/null`)
	j.skip = []string{".venv/**", "**/cache"}
	j.refuses("rm -r pkg; echo >pkg", "replaced a folder that holds a path under `skip`")
	assert.NilError(t, j.run(`test -e .venv/a; rm -r pkg .venv/a; mkfifo .venv/pipe; mkdir -p new/cache
		for i in $(seq 200); do echo >.venv/$i; done`))
	j.has(`test "$(echo $(find . | sort))" = ". ./.venv ./.venv/a ./new ./pkg ./pkg/cache ./pkg/cache/a"`)
}

func TestTheUsersOwnEditsAreNeverOverwritten(t *testing.T) {
	for meanwhile, task := range map[string]string{
		"echo mine >>file":                    "echo >>file",
		"echo mine >new":                      "echo >new",
		"echo mine >folder/new":               "rm -r folder",
		"echo mine >>folder/file":             "touch -d @1 folder/file",
		"mv folder moved; ln -s moved folder": "echo >folder/new",
		"rm -r folder; ln -s ../image folder": "echo >folder/new",
		"rm file":                             "echo >>file",
	} {
		j := newJob(t, "mkdir folder; echo >file; echo >folder/file")
		j.meanwhile = meanwhile
		folder, outcome := j.stage("echo >a-first; " + task)
		before := withoutStaging(j.dir)
		assert.Check(t, is.ErrorContains(folder.Commit(t.Context(), outcome.Collected),
			"was changed here while the task ran"), meanwhile)
		assert.Check(t, folder.Close())
		assert.Check(t, is.DeepEqual(testkit.TreeOf(j.dir), before), meanwhile)
	}
	j := newJob(t, "echo >file; echo >other")
	j.meanwhile = "echo mine >other; echo mine >new"
	assert.NilError(t, j.run("echo task >file"))
	j.has(`test "$(echo $(cat file other new))" = "task mine mine"`)
}

func withoutStaging(dir string) map[string]string {
	tree := testkit.TreeOf(dir)
	maps.DeleteFunc(tree, func(name, _ string) bool { return strings.HasPrefix(name, stagingName) })
	return tree
}

const (
	beforeEveryKind = `mkdir -p gone/deep stays locked to-file
		touch file gone/deep/a stays/a stays/b locked/a to-folder touched; ln -s file link; chmod 555 locked gone`
	everyKindOfChange = `echo new >file; chmod u+w gone locked; rm -r gone stays/a to-file to-folder link
		mkdir -p to-folder/deep; echo | tee to-folder/deep/a to-file locked/b >/dev/null; ln -s stays link
		chmod 500 locked to-folder; touch -d @5 touched`
)

// failAt has the nth step from now call stop.
func failAt(t *testing.T, n int, stop func() error) {
	t.Cleanup(func() { beforeStep = func() error { return nil } })
	beforeStep = func() error {
		n--
		if n == 0 {
			return stop()
		}
		return nil
	}
}

// killedAt abandons work at its nth step, with none of its clean-up, and reports whether it got that far.
func killedAt(t *testing.T, n int, work func()) (killed bool) {
	failAt(t, n, func() error {
		killed = true
		runtime.Goexit()
		return nil
	})
	var done sync.WaitGroup
	done.Add(1)
	go func() {
		defer done.Done()
		work()
	}()
	done.Wait()
	failAt(t, 0, nil)
	return killed
}

func TestAFailureAtAnyStepLeavesTheFolderAsItWas(t *testing.T) {
	j := newJob(t, beforeEveryKind)
	before, steps := testkit.TreeOf(j.dir), 0
	for err := error(syscall.EIO); err != nil; {
		assert.Assert(t, is.DeepEqual(testkit.TreeOf(j.dir), before), "step %d", steps)
		steps++
		failAt(t, steps, func() error { return syscall.ENOSPC })
		if err = j.run(everyKindOfChange); err != nil {
			assert.ErrorContains(t, err, "nothing was applied: no space left")
		}
	}
	assert.Check(t, steps > 12)
	j.has(`test -e to-folder/deep/a -a -e locked/b -a ! -e gone
		test $(stat -c %a locked).$(stat -c %Y touched) = 500.5`)
}

func TestAKillAtAnyStepIsUndoneByTheNextRun(t *testing.T) {
	j := newJob(t, beforeEveryKind)
	before := testkit.TreeOf(j.dir)
	for step := 1; ; step++ {
		folder, outcome := j.stage(everyKindOfChange)
		killed := killedAt(t, step, func() { assert.Check(t, folder.Commit(t.Context(), outcome.Collected)) })
		if !killed {
			assert.Check(t, step > 12)
			assert.Check(t, folder.Close())
			return
		}
		// So is the undoing itself.
		killedAt(t, 1+step/2, func() { testkit.Must(folder.staging.undoJournal()) })
		folder.staging.lock.Close()
		testkit.Must(Recover(t.Context(), j.dir))
		assert.Assert(t, is.DeepEqual(testkit.TreeOf(j.dir), before), "step %d", step)
	}
}

func TestUndoingSparesWhatWasEditedSince(t *testing.T) {
	j := newJob(t, "echo old | tee a b >/dev/null")
	folder, outcome := j.stage("echo new | tee a b >/dev/null")
	killedAt(t, 3, func() { _ = folder.Commit(t.Context(), outcome.Collected) })
	folder.staging.lock.Close()
	j.has("echo mine >>a")
	_, err := Recover(t.Context(), j.dir)
	assert.Check(t, is.ErrorContains(err, `"a" was changed since, so move it away`))
	j.has("mv a saved")
	assert.Check(t, testkit.Must(Recover(t.Context(), j.dir)))
	j.has(`test "$(echo $(cat saved a b; ls -A))" = "new mine old old a b saved"`)
}

func TestNoTaskCanPlantAJournal(t *testing.T) {
	j := newJob(t, "mkdir inner")
	j.refuses("mkdir inner/.sandvet-apply", "a name that --apply needs")
	j.refuses("mkdir -p .sandvet-apply/old", "a name that --apply needs")
	j.has("mkdir -m 700 .sandvet-apply; echo >.sandvet-apply/journal-v1")
	_, err := Recover(t.Context(), j.dir)
	assert.Check(t, is.ErrorContains(err, "not one that this user's sandvet made"))
}
