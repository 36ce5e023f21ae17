package change

// Continues reports whether event i comes from the same statement, or the same row, as the one before it.
func (b *Batch) Continues(i int) bool {
	if i == 0 {
		return false
	}
	e, before := &b.events[i], &b.events[i-1]
	if e.op.IsRow() {
		return b.HasOldKey(i) && before.op == Delete
	}
	return !before.op.IsRow() && b.origins[e.origin].Position == b.origins[before.origin].Position
}

// IsLastOfTransaction reports whether event i is known to end its transaction. A row of a snapshot does.
func (b *Batch) IsLastOfTransaction(i int) bool {
	return b.events[i].endsTransaction || b.events[i].op == Snapshot
}
