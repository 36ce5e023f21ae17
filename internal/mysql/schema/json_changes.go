package schema

import "reflect"

// Changes is how a catalog differs from an earlier one, in a form to be stored.
type Changes struct {
	storedEntries
	// Removed are the names that no longer have an entry of their own.
	Removed []Name `json:"removed,omitempty"`
}

// IsComparable reports whether Changes can lead from old to c.
func (c *Catalog) IsComparable(old *Catalog) bool {
	return c.dialect == old.dialect && c.complete == old.complete
}

// Since returns nil if nothing has changed. old must be comparable.
func (c *Catalog) Since(old *Catalog) (changes *Changes, err error) {
	if c == old {
		return nil, nil
	}
	changes = &Changes{}
	for e := range old.all() {
		if _, stays := c.entries.Get(c.key(e.name)); !stays {
			changes.Removed = append(changes.Removed, e.name)
		}
	}
	changes.storedEntries, err = c.store(func(e entry) bool {
		before, _ := old.entries.Get(c.key(e.name))
		return before != e && !reflect.DeepEqual(before, e)
	})
	if err != nil || len(changes.Removed)+len(changes.Databases) == 0 {
		return nil, err
	}
	return changes, nil
}

// Changed returns what changes make of the catalog that they were taken against.
func (c *Catalog) Changed(changes *Changes) (*Catalog, error) {
	next := *c
	for _, name := range changes.Removed {
		next.entries, _, _ = next.entries.Delete(c.key(name))
	}
	return next.withStored(changes.storedEntries)
}
