module sandvet.invalid/suite

go 1.26.0

require (
	github.com/sandvet/sandvet v0.0.0
	gotest.tools/v3 v3.5.2
)

require github.com/google/go-cmp v0.7.0 // indirect

// In a suite of yours, this leads to the copy of package suites that gen writes.
replace github.com/sandvet/sandvet => ../../..
