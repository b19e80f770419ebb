package reportkit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// Keys returns a pair in PEM, the same one for the same seed.
func Keys(seed byte) (private, public string) {
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(key))),
		encode("PUBLIC KEY", testkit.Must(x509.MarshalPKIXPublicKey(key.Public())))
}
