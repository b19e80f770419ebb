// Package check holds the revision of the catalogue: the controls and mutations below this package, and the fixtures.
//
// Each check says since which revision it exists, and a generated suite records the revision that it was written for.
// So a suite stays current when a release adds checks. Those run all the same, since no decision depends on test files.
package check

// Revision is raised by the first new check after a release. What a released revision holds never changes.
const Revision = 3

// First is the revision of whatever records none.
const First = 1
