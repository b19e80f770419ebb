package profile

import _ "embed"

// Schema is the profile's JSON Schema, for editors. A test keeps it in step with what Load reads.
//
//go:embed sandvet.schema.json
var Schema []byte
