package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"strings"
)

// DigestOf returns the digest of these bytes.
func DigestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// DigestOfJSON returns the digest of plain data, as encoding/json writes it.
func DigestOfJSON(value any) string {
	data, _ := json.Marshal(value) // plain data cannot fail
	return DigestOf(data)
}

// Digest returns the digest of what was written to a SHA-256 hash.
func Digest(sum hash.Hash) string { return fmt.Sprintf("sha256:%x", sum.Sum(nil)) }

// IsDigest reports whether text is a whole SHA-256 digest.
func IsDigest(text string) bool {
	hex, has := strings.CutPrefix(text, "sha256:")
	return has && len(hex) == 2*sha256.Size && strings.Trim(hex, "0123456789abcdef") == ""
}

// SplitImage cuts "name:tag@sha256:..." at its digest. The digest is empty where there is no valid one.
func SplitImage(image string) (reference, digest string) {
	if at := strings.LastIndex(image, "@"); at >= 0 && IsDigest(image[at+1:]) {
		return image[:at], image[at+1:]
	}
	return image, ""
}

// ImageID returns the digest in a reference that is a whole image ID, with or without "sha256:", or else "".
func ImageID(reference string) string {
	if id := "sha256:" + strings.TrimPrefix(reference, "sha256:"); IsDigest(id) {
		return id
	}
	return ""
}

// JoinImage undoes SplitImage. An ID is its own digest, and is not written twice.
func JoinImage(reference, digest string) string {
	if digest == "" || ImageID(reference) == digest {
		return reference
	}
	return reference + "@" + digest
}

// ShortDigest abbreviates a digest for people to read.
func ShortDigest(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }
