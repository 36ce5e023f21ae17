package plugin

// Shape is a table's columns at one time.
type Shape struct {
	// Table is the same for all shapes of one table.
	Table string
	// Columns differs between any two of them.
	Columns string
}

// Shaped is a Chunk whose messages are changes of tables.
type Shaped interface {
	// ShapeOf returns the shape of message first, and how many of the count messages from
	// there on share it. DDL has a shape that no row has. Nil fits any.
	ShapeOf(first, count int) (shape *Shape, run int)
}

// shapes ends a batch where a table's shape changes. A config that fits only the
// old shape can then deliver all that came before, and its successor go on from there.
type shapes struct {
	last *Shape
	// ofTable is made only for a batch with more than one shape.
	ofTable map[string]*Shape
}

// admit returns how many of count messages, from first on, may join the batch.
func (s *shapes) admit(chunk Chunk, first, count int) int {
	shaped, ok := chunk.(Shaped)
	for next := 0; ok && next < count; {
		i := next
		shape, run := shaped.ShapeOf(first+i, count-i)
		if next += run; shape == nil {
			continue
		}
		if s.last != nil && shape != s.last {
			if s.ofTable == nil {
				s.ofTable = map[string]*Shape{s.last.Table: s.last}
			}
			switch known := s.ofTable[shape.Table]; {
			case known == nil:
				s.ofTable[shape.Table] = shape
			case known != shape && known.Columns != shape.Columns:
				return i
			}
		}
		s.last = shape
	}
	return count
}
