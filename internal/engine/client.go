package engine

import "context"

// HasClient is an Engine whose launches depend on the settings of the user's own client, which sudo would hide.
type HasClient interface {
	// ExportClient reads the settings that these classes need, as this user. It needs no Connect, and of each class
	// only Policy and Targets. The result may hold secrets.
	ExportClient(ctx context.Context, classes []*Class) ([]byte, error)
	// ImportClient comes before Connect. The engine then reads no settings of this user's, and runs no helper.
	ImportClient(exported []byte) error
}
