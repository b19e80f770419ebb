//go:build live

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The two variables make compiled Python the same wherever it is made. With no sandbox, the task has the key itself.
const (
	asAnAgent = withGit + `export SOURCE_DATE_EPOCH=1700000000 PYTHONHASHSEED=0
ask() { curl -fsS --cacert ca.pem -H "x-api-key: ${KEY:-unused}" -d prompt "$SANDVET_MODEL_URL/$1"; }
`
	firstTask = asAnAgent + `python3 -m venv .venv
.venv/bin/pip install -q --no-cache-dir --disable-pip-version-check --cert ca.pem \
	--index-url https://index.corp.internal/private demo
ask messages >solution.py; echo DEBUG=1 >>.env; ln -s solution.py latest.py
.venv/bin/python -m unittest -q
git add -A; git commit -qm 'Add a solution, and a link to it'`
	secondTask = asAnAgent + `test "$(.venv/bin/python -c 'import latest; print(latest.answer())')" = 42
test -n "$KEY" || { ! ask whoami && ! grep -rs never-print-this-ke[y] /proc/[0-9]*/environ . /etc /tmp; }
test -z "$(git status --porcelain)"; git mv solution.py final.py; ln -sf final.py latest.py; git commit -qam Rename`

	// agent is the user's own program.
	agent = `import json, subprocess, sys
for task in sys.argv[2:]:
    subprocess.run([sys.argv[1], "run", "task", "--in", "repo", "--apply", "--record", "task.json", "--",
                    "sh", "-c", task], check=True)
    print("applied:", json.load(open("task.json"))["applied"])`

	// codingDay runs in the small world. It does the two tasks with no sandbox, and then has the agent do them.
	codingDay = `set -e; cp job/ca.pem plain/; cp -a plain home/repo; chown -R 4321:4321 home
mount -t tmpfs tmpfs root; mkdir root/upper root/work root/all
mount -t overlay -o "lowerdir=$(echo state/images/*/rootfs),upperdir=root/upper,workdir=root/work" overlay root/all
mkdir root/all/workspace root/all/home/user; cp hosts root/all/etc/
mount --rbind /dev root/all/dev; mount --bind plain root/all/workspace; mount --bind . root/all/home/user
for task in "$1" "$2"; do
	env -i PATH=/usr/sbin:/usr/bin KEY="$(cat model.key)" SANDVET_MODEL_URL=https://api.example.com/v1 \
		chroot root/all sh -c "cd /workspace; $task"
done
"$0" serve --socket socket --group 4400 2>server.log & trap "kill $!; wait" EXIT
for _ in $(seq 600); do test -S socket || sleep 0.1; done
cp "$0" root/all/sandvet
env -i PATH=/usr/sbin:/usr/bin SANDVET_SOCKET=/home/user/socket chroot --userspec=4321:4321 --groups=4400 root/all \
	sh -c 'cd /home/user/home; exec python3 ../agent.py /sandvet "$@"' sh "$1" "$2"`
)

func TestARealCodingTask(t *testing.T) {
	t.Parallel()
	git := static.NewLayer(testkit.Must(os.ReadFile(tool("debian-agent", "rootfs.tar"))), types.OCIUncompressedLayer)
	p := liveProject(t, "image: oci:image:1", runtimeOf(pinned), "limits: {artifacts: 5000, wall: 10m}",
		`network: {bytes: 10MiB, idle: 2s, private: {"index.corp.internal:443": 10.9.9.0/24}, services: {
      model: {url: "https://api.example.com/v1", header: x-api-key, secret: model.key, ca: job/ca.pem}}}`)
	testkit.WriteLayout(p.path("image"), "1", testkit.Image(git, pythonLayer()))
	p.admitted().sandvet("run", "task", "--", "true").expect(125, "the secret file of the service model")
	for name, content := range map[string]string{
		"hosts": smallWorldHosts, "resolv.conf": "nameserver 127.0.0.1\n", "model.key": modelKey + "\n",
		"agent.py": agent, "job/.env": "KEY=" + modelKey, "plain/.gitignore": ".venv\n.env\n", "plain/.env": "A=b\n",
		"plain/test_it.py": "import solution, unittest\nclass T(unittest.TestCase):\n" +
			"    def test(self): self.assertEqual(solution.answer(), 42)\n",
	} {
		p.write(name, content)
	}
	p.finish(p.command("sh", "-c", withGit+"mkdir home root; chmod 600 model.key plain/.env; cd plain; "+
		"git init -q; git add -A; git commit -qm first")).expect(0)
	ran := p.finish(p.command("unshare", "--net", "--mount", "sh", "-c", inSmallWorld, testkit.Must(os.Executable()),
		"sh", "-c", codingDay, sandvet, firstTask, secondTask)).expect(0, "applied: True\napplied: True")

	applied := treeOf(p.path("home", "repo"))
	assert.Check(t, is.DeepEqual(applied, treeOf(p.path("plain"))))
	assert.Check(t, len(applied) > 1000 && applied["/latest.py"] == "-> final.py" &&
		applied["/.venv/bin/python3"] == "-> /usr/bin/python3" && strings.HasPrefix(applied["/.env"], "-rw-------"))
	assert.Check(t, is.Contains(p.read("home/task.json"), `"decision": "key-echoed"`))
	assert.Check(t, !strings.Contains(ran.String()+p.read("server.log")+p.read("home/task.json"), modelKey))
	p.sandvet("run", "task", "--in", "job", "--", "true").expect(125, `".env" holds the key of the service model`)
}
