package attest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/secure-systems-lab/go-securesystemslib/signerverifier"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Key signs, or if it is public only checks. No error about one repeats it, or the name that it was asked for by:
// that may be the key itself, pasted in the wrong place.
type Key struct {
	signer  dsse.SignerVerifier
	private bool
}

const fixKey = "make a pair with `openssl genpkey -algorithm ed25519 -out key.pem && openssl pkey -in key.pem " +
	"-pubout -out key.pub`"

// ReadKey reads a PEM file, or standard input for "-".
func ReadKey(path string) (*Key, error) {
	if path == "-" {
		return ParseKey(os.Stdin)
	}
	file, err := os.Open(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, verdict.BadUsage("cannot open the key's file: "+failure.Err.Error(),
			"name a PEM file, or - for standard input")
	}
	defer file.Close()
	// A descriptor that we inherited would be inherited by our children too.
	descriptor := strings.TrimPrefix(strings.TrimPrefix(path, "/dev/fd/"), "/proc/self/fd/")
	if number, err := strconv.Atoi(descriptor); err == nil && path[0] == '/' && number > 2 {
		syscall.CloseOnExec(number)
	}
	return ParseKey(file)
}

// ParseKey reads an Ed25519, ECDSA or RSA key that has no passphrase.
func ParseKey(from io.Reader) (*Key, error) {
	errNoKey := verdict.BadUsage("the key is not an Ed25519, ECDSA or RSA key in PEM, with no passphrase", fixKey)
	text, err := io.ReadAll(io.LimitReader(from, 64<<10))
	if err != nil {
		return nil, errNoKey
	}
	loaded, err := signerverifier.LoadKey(text)
	if err != nil {
		return nil, errNoKey
	}
	key := &Key{private: loaded.KeyVal.Private != ""}
	switch loaded.KeyType {
	case signerverifier.ED25519KeyType:
		key.signer, err = signerverifier.NewED25519SignerVerifierFromSSLibKey(loaded)
	case signerverifier.ECDSAKeyType:
		key.signer, err = signerverifier.NewECDSASignerVerifierFromSSLibKey(loaded)
	default:
		key.signer, err = signerverifier.NewRSAPSSSignerVerifierFromSSLibKey(loaded)
	}
	if err != nil {
		return nil, errNoKey
	}
	return key, nil
}

// ForSigning passes on the result of ReadKey or ParseKey, and refuses a key that cannot sign.
func ForSigning(key *Key, err error) (*Key, error) {
	if err == nil && !key.private {
		return nil, verdict.BadUsage("the signing key is a public one", "give the private half")
	}
	return key, err
}
