package spec

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Size is a number of bytes.
type Size int64

// Common sizes.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

// MaxSize keeps every product of a size and a small factor far from overflow.
const MaxSize = 1024 * TiB

var sizeForm = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?) ?(?:([kmgt])i?b?|b)?$`)

// ParseSize reads 768MiB, 768Mi, 768m, 768MB or 805306368. Every unit is a power of 1024, as it is to Docker.
func ParseSize(text string) (Size, error) {
	if parts := sizeForm.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		size, err := units.RAMInBytes(parts[1] + parts[2])
		if err == nil && size >= 0 && Size(size) <= MaxSize && (parts[2] != "" || !strings.Contains(parts[1], ".")) {
			return Size(size), nil
		}
	}
	return 0, verdict.BadUsage(fmt.Sprintf("%q is not a size", text), "write one such as 768MiB, or a number of bytes")
}

// UnmarshalText reads any spelling that ParseSize does.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSize(string(text))
	return err
}

// UnmarshalJSON reads the number that encoding/json writes for a Size.
func (s *Size) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, (*int64)(s)) }

func (s Size) String() string { return units.BytesSize(float64(s)) }

// Duration is a time.Duration that is written as text.
type Duration time.Duration

// UnmarshalText reads 120s or 2m. A bare number is refused, since it could be seconds or minutes.
func (d *Duration) UnmarshalText(text []byte) error {
	const longest = 365 * 24 * time.Hour
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	if err != nil || parsed < 0 || parsed > longest {
		return verdict.BadUsage(fmt.Sprintf("%q is not a duration of up to a year", text),
			"write one with its unit, such as 120s or 5m")
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string {
	if whole := time.Duration(d); whole > 0 && whole%time.Hour == 0 {
		return strconv.Itoa(int(whole.Hours())) + "h"
	}
	return strconv.FormatFloat(time.Duration(d).Seconds(), 'f', -1, 64) + "s"
}

// CPUs returns a quota as a number of CPUs.
func CPUs(quota int64) float64 { return float64(quota) / CPUPeriod }
