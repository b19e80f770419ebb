package suite

// OpenLocal never uses sudo, which the fake engine does not need.
var OpenLocal = openLocal

var RequireNoPlugin = requireNoPlugin
