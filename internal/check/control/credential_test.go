package control

import (
	"testing"

	"gotest.tools/v3/assert"
)

func TestEachKindOfPrivateKeyIsACredential(t *testing.T) {
	for _, kind := range []string{"PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"} {
		assert.Check(t, Credential("DATA", "-----BEGIN "+kind+"-----") != "", kind)
	}
}
