//go:build live

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/verdict"
)

// composeKeys has the spellings of each key. %s in a form takes a value, of which the first holds its control.
var composeKeys = []struct {
	isNeeded bool
	form     string
	values   []string
}{
	{true, "runtime: %s", []string{"runsc", "runc"}},
	{true, `user: "%s"`, []string{"7:7", "0:7", "7:0", "00:7", "+0:7", "7", "root", ""}},
	{true, "cap_drop: [%s]", []string{"ALL", "all", "NET_RAW"}},
	{true, `security_opt: ["no-new-privileges%s"]`, []string{":true", "", "=true", ":false", "=0", "=F"}},
	{true, "network_mode: %s", []string{"none", "host"}},
	{true, "read_only: %s", []string{"true", "false", "no", "on"}},
	{true, `tmpfs: ["/tmp:%s"]`, []string{"size=8m", "size=0", "size=8m,size=0", "size=50%", "mode=1777"}},
	{true, "cpus: %s", []string{"0.5", "0", "1e-1"}},
	{true, "mem_limit: %s", []string{"64m", "64M", "67108864", "32mb"}},
	{true, "memswap_limit: %s", []string{"64m", "-1", "0", "1g"}},
	{true, "pids_limit: %s", []string{"200", "-1", "0", "0200"}},
	{false, "privileged: %s", []string{"false", "true", "yes", "off"}},
	{false, "cpu_quota: %s", []string{"0", "-1"}},
	{false, "ipc: %s", []string{"private", "host", "none"}},
	{false, "pid: '%s'", []string{"", "host"}},
	{false, "group_add: ['%s']", []string{"9", "0", "root"}},
	{false, "shm_size: %s", []string{"1m", "1g"}},
	{false, "oom_score_adj: %s", []string{"0", "-1000"}},
	{false, "environment: ['%s']", []string{"LANG=C", "API_TOKEN=made-up"}},
	{false, "cap_add: [%s]", []string{"KILL", "cap_sys_admin"}},
	{false, "volumes: ['./own:/own%s']", []string{":ro", ""}},
	{false, "deploy: {resources: {limits: {pids: %s}}}", []string{"200", "-1"}},
}

// composeDraw is one project. launch has the variables that only Compose is given.
type composeDraw struct {
	*rand.Rand
	dotenv, launch []string
}

// setting writes a value out, or leaves it to a variable. One in `weakOneIn` is not the first.
func (c *composeDraw) setting(form string, values []string, weakOneIn int) string {
	value, name := values[0], fmt.Sprint("V", len(c.dotenv)+len(c.launch))
	if c.IntN(weakOneIn) == 0 {
		value = values[c.IntN(len(values))]
	}
	switch c.IntN(4 * weakOneIn) {
	case 0:
		c.launch, value = append(c.launch, name+"="+values[len(values)-1]), "${"+name+":-"+value+"}"
	case 1, 2:
		c.dotenv, value = append(c.dotenv, name+"='"+value+"'"), "${"+name+"}"
	case 3:
		c.dotenv, value = append(c.dotenv, "export "+name+"="+value), "${"+name+"-"+values[0]+"}"
	}
	if strings.Contains(value, "$") && !strings.ContainsAny(form, `'"`) {
		value = `"` + value + `"`
	}
	return "    " + fmt.Sprintf(form, value) + "\n"
}

// write makes three services, of which one extends and one merges the first. leftOutOneIn is for the needed keys.
func (c *composeDraw) write(p *project, image string, leftOutOneIn int) {
	base := "services:\n  a: &a\n    image: " + image + "\n"
	for _, key := range composeKeys {
		if key.isNeeded && (key.values[0] == "runsc" || c.IntN(leftOutOneIn) > 0) || c.IntN(40) == 0 && !key.isNeeded {
			base += c.setting(key.form, key.values, 12)
		}
	}
	some := func() string {
		key := composeKeys[c.IntN(len(composeKeys))]
		line := c.setting(key.form, key.values, 2)
		if tag := c.IntN(8); tag < 2 {
			line = strings.Replace(line, ": ", []string{": !reset ", ": !override "}[tag], 1)
		}
		return line
	}
	base += "  b:\n    extends: a\n" + some() + "  c:\n    <<: *a\n" + some()
	p.write([]string{"compose.yaml", "docker-compose.yml"}[c.IntN(2)], base)
	if name := []string{"", "compose.override.yaml", "docker-compose.override.yml"}[c.IntN(3)]; name != "" {
		p.write(name, "services:\n  "+string("abc"[c.IntN(3)])+":\n"+some())
	}
	p.write(".env", strings.Join(c.dotenv, "\n"))
	p.write("own/file", "")
}

// eachComposeProject gives a test seeded projects that real Compose accepts, and the way to call that.
func eachComposeProject(t *testing.T, d *daemon, image string, leftOutOneIn int,
	test func(p *project, compose func(...string) result),
) {
	const projects = 40
	accepted := 0
	for seed := range uint64(projects) {
		p, draw := newProject(t), composeDraw{Rand: rand.New(rand.NewPCG(32, seed))}
		draw.write(p, image, leftOutOneIn)
		compose := func(args ...string) result {
			command := d.command(d.programs()+"/docker-compose", append([]string{"-p", "drawn"}, args...)...)
			command.Dir, command.Env = p.dir, append(command.Env, draw.launch...)
			return d.finish(command)
		}
		if compose("config").exit == 0 {
			accepted++
			test(p, compose)
		}
	}
	assert.Check(t, accepted > projects/2, "Compose accepts only %d", accepted)
}

// The containers are created, and never started. The property holds for each control, and so for a whole project.
func testCheckPassesNothingThatComposeWeakens(t *testing.T, d *daemon, image string) {
	passed, failed := 0, 0
	eachComposeProject(t, d, image, 1000, func(p *project, compose func(...string) result) {
		written := p.sandvet("check", ".", "--format", "json").report().Subjects
		defer compose("down")
		compose("create") // the daemon refuses some, and the others count
		ids := strings.Fields(compose("ps", "-aq").expect(0).stdout)
		if len(ids) == 0 {
			return
		}
		d.write("created.json", d.docker(append([]string{"inspect"}, ids...)...).expect(0).stdout)
		for _, created := range d.sandvet("check", "created.json", "--format", "json").report().Subjects {
			i := slices.IndexFunc(written, func(s verdict.Subject) bool { return "drawn-"+s.Name+"-1" == created.Name })
			if i < 0 {
				continue // it was refused as bad input
			}
			if written[i].Status.Held() {
				assert.Check(t, created.Status.Held(), "%s\n%s", created.Name, p.composeFiles())
				passed++
			} else if !created.Status.Held() {
				failed++
			}
			for j, outcome := range created.Controls {
				assert.Check(t, outcome.Result != verdict.Fail ||
					!written[i].Controls[j].Holds(false), "%s: %+v\n%s", created.Name,
					outcome, p.composeFiles())
			}
		}
	})
	assert.Check(t, passed > 10 && failed > 10, "only %d passed, and %d failed", passed, failed)
}

func (p *project) composeFiles() string {
	return p.finish(p.command("sh", "-c", "tail -n 99 *.y*ml .env")).stdout
}

func testComposeAcceptsWhatFixWrites(t *testing.T, d *daemon, image string) {
	edits := 0
	eachComposeProject(t, d, image, 2, func(p *project, compose func(...string) result) {
		for _, more := range [][]string{nil, {"--replace", "--workload=a", "--workload=b", "--workload=c"}} {
			fixed := p.sandvet(append([]string{"fix", "--write", "."}, more...)...)
			assert.Check(t, fixed.exit < 3 && !strings.Contains(fixed.stderr, "did not settle"), "%s\n%s", fixed,
				p.composeFiles())
			if fixed.stdout != "" {
				edits++
				accepted := compose("config")
				assert.Check(t, accepted.exit == 0, "%s\n%s", accepted,
					p.composeFiles())
			}
		}
	})
	assert.Check(t, edits > 20, "only %d edits", edits)
}
