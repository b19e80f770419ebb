package suites

import "encoding/json"

// protocol is the version of these messages. sandvet's package internal/command/suite describes each field.
const protocol = 1

// The exit statuses that a suite has in common with sandvet.
const (
	exitFailed     = 1
	exitBadInput   = 2
	exitHostCannot = 3
)

type greeting struct {
	Protocol, Revision int
	Release            string
}

type request struct {
	Ask, Class, ID string

	Protocol int
	Config   *Config
	Dir      string
	Flags    *flags

	Edits   []edit
	Command []string

	Test        string
	Own, Failed bool
	Skipped     []string
}

type edit struct{ Pointer, JSON string }

type answer struct {
	Skip, Fail string
	Exit       int

	Live, HostCannot bool
	Class            string

	Result, Detail, Witness, By, Policy string
	Values                              values
	Controls                            []string
	Changed, OnlyRead                   bool
	Waivers                             []Waiver
	Restricted, Lifted                  ended
	Text, Report                        string

	Name string
	Each []answer
}

type ended struct {
	Cause          string
	Exit           int
	Stdout, Stderr []byte
}

// end says what went wrong, if anything did, and returns the exit status. That is never 0 after a failure.
func (a answer) end(hasFailed bool) int {
	if a.Fail != "" {
		say(a.Fail)
	}
	if a.Exit == 0 && a.Fail != "" || hasFailed && a.Exit != exitBadInput {
		return exitFailed
	}
	return a.Exit
}

// values are evidence, by name.
type values map[string]any

// get returns a whole number as an int, which is what a test compares it with.
func (v values) get(name string) any {
	if number, isNumber := v[name].(json.Number); isNumber {
		if whole, err := number.Int64(); err == nil {
			return int(whole)
		}
	}
	return v[name]
}
