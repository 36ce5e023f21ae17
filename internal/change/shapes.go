package change

// shapeID tells a table's shapes apart.
type shapeID struct{ table, columns string }

// ShapeSet holds one shape of each table, which lets a delivery end where a table's
// shape changes. A config that fits only the old shape can then deliver all that came
// before, and its successor can go on from there.
type ShapeSet struct {
	last *shapeID
	// ofTable is made only once there is more than one shape.
	ofTable map[string]*shapeID
}

// Admit returns how many of b's count events, from first on, agree with the set, and
// adds their shapes. DDL has a shape that no row has, and a truncate fits any.
func (s *ShapeSet) Admit(b *Batch, first, count int) int {
	for i := range count {
		e := &b.events[first+i]
		shape := &e.table.rows
		if e.op == DDL {
			shape = &e.table.ddl
		}
		if shape != s.last && e.op != Truncate && !s.add(shape) {
			return i
		}
		if !b.isMixed {
			break
		}
	}
	return count
}

func (s *ShapeSet) add(shape *shapeID) (agrees bool) {
	if s.last != nil {
		if s.ofTable == nil {
			s.ofTable = map[string]*shapeID{s.last.table: s.last}
		}
		if known := s.ofTable[shape.table]; known == nil {
			s.ofTable[shape.table] = shape
		} else if known.columns != shape.columns {
			return false
		}
	}
	s.last = shape
	return true
}
