//go:build !amd64

package wrapper

import "errors"

// Elsewhere, only a 32-bit program can make such a call.
func mkdirBy32Bits(string) error { return errors.ErrUnsupported }
