//go:build live && cluster && bench

package e2e

import "testing"

// The API server and etcd share the cores with sandvet.
func BenchmarkCluster(b *testing.B) {
	server := startCluster(b, "--allow-privileged")
	closed, open := server.space(b), server.space(b)
	closed.enforce(closed.policy()).create(closed.pod)
	open.create(open.pod)
	compare(b, 7, closed.timed("policy", sandvet, "check", "--cluster"),
		open.timed("no-admission", "sh", "-c", `"$0" check --cluster; [ $? = 1 ]`, sandvet))
}
