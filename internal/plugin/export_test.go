package plugin

import "github.com/sluice/sluice/internal/message"

// ForceForm overrides the form that was chosen for the input's batches.
func (in *Input) ForceForm(form message.Form) { in.pipeline.stage.Next = form }
