package checkpoint

import "context"

// Editor is a source whose checkpoint `connect checkpoint` can show and move.
type Editor interface {
	// ShowCheckpoint changes nothing, and works while the pipeline runs.
	ShowCheckpoint(ctx context.Context) (Summary, error)
	// SetCheckpoint moves the checkpoint to anything that start_from takes. It
	// fails with standby.ErrInUse while the pipeline runs.
	SetCheckpoint(ctx context.Context, to string, dryRun bool) (Move, error)
}

// Summary describes a checkpoint to an operator.
type Summary struct {
	Input string `json:"input"`
	Store string `json:"store"`
	// Position is empty when nothing is stored.
	Position string `json:"position"`
	// Details have snake_case names.
	Details map[string]string `json:"details,omitempty"`
}

// Move describes a change of checkpoint.
type Move struct {
	From Summary `json:"from"`
	To   Summary `json:"to"`
	// Effect says, in a sentence, what is skipped or repeated.
	Effect  string `json:"effect"`
	Applied bool   `json:"applied"`
}

// MaxImportBytes bounds the file that an Importer is given.
const MaxImportBytes = 1 << 20

// Importer is an Editor that can take over from another product.
type Importer interface {
	// ImportCheckpoint moves the checkpoint to where that product's file says it
	// stopped. The file comes as UTF-8 with no byte-order mark. It refuses a gap,
	// that is, a position which the source no longer has, in a dry run too. It
	// fails with standby.ErrInUse while the pipeline runs.
	ImportCheckpoint(ctx context.Context, file []byte, dryRun bool) (Move, error)
}

// Exporter is an Editor that can hand back to another product.
type Exporter interface {
	// ExportCheckpoint returns the stored position as the content of that
	// product's own file. The product is named in lower case; for one that it
	// does not know, the error names those that it does. It changes nothing.
	ExportCheckpoint(ctx context.Context, product string) ([]byte, error)
}
