package sqlwriter

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

func isText(k change.Kind) bool {
	return k == change.KindChar || k == change.KindVarChar || k == change.KindText
}

func isLabelled(k change.Kind) bool { return k == change.KindEnum || k == change.KindSet }

func isExactNumber(k change.Kind) bool { return k == change.KindInteger || k == change.KindDecimal }

// room is how many characters or bytes a column is sure to hold, and the most that it may hold.
func room(c change.Column) (least, most int64) {
	if c.Kind != change.KindText && c.Kind != change.KindBlob {
		return int64(c.Length), int64(c.Length)
	}
	most = 1<<16 - 1
	for prefix, size := range map[string]int64{"tiny": 1<<8 - 1, "medium": 1<<24 - 1, "long": 1<<32 - 1} {
		if strings.HasPrefix(c.MySQLType, prefix) {
			most = size
		}
	}
	if c.Kind == change.KindText {
		return most / 4, most
	}
	return most, most
}

// wholeDigits is the most digits that a number has before its point.
func wholeDigits(c change.Column) int {
	if c.Kind == change.KindInteger {
		return [...]int{0, 3, 5, 8, 10, 20, 20, 20, 20}[min(c.Size, 8)]
	}
	return c.Length - c.Scale
}

// widens reports whether each value of one type is the same value in another.
func widens(from, to change.Column) bool {
	keepsSign := from.Unsigned || !to.Unsigned
	_, most := room(from)
	least, toMost := room(to)
	switch {
	case from.Kind == to.Kind && from.MySQLType == to.MySQLType && from.Length == to.Length && from.Scale == to.Scale && from.Charset == to.Charset:
		return true
	case from.Kind == change.KindInteger && to.Kind == change.KindInteger:
		return keepsSign && (to.Size > from.Size || to.Size == from.Size && to.Unsigned == from.Unsigned)
	case isExactNumber(from.Kind) && to.Kind == change.KindDecimal:
		return keepsSign && to.Scale >= from.Scale && wholeDigits(to) >= wholeDigits(from)
	case from.Kind == change.KindFloat && to.Kind == change.KindFloat:
		return keepsSign && to.Size >= from.Size && to.Length == 0
	case isText(from.Kind) && isText(to.Kind):
		keepsCharacters := to.Charset == from.Charset || to.Charset == "" || strings.HasPrefix(to.Charset, "utf8") && (to.Charset == "utf8mb4" || from.Charset == "latin1")
		isLonger := least >= most || from.Kind == to.Kind && toMost >= most && (to.Charset == from.Charset || to.Charset == "")
		return keepsCharacters && isLonger && (to.Kind != change.KindChar || from.Kind == change.KindChar)
	case from.Kind.IsBytes() && (to.Kind == change.KindVarBinary || to.Kind == change.KindBlob):
		return least >= most && from.Kind != change.KindPoint && from.Kind != change.KindGeometry
	case from.Kind != to.Kind:
		return false
	case isLabelled(from.Kind):
		return !slices.ContainsFunc(from.Labels, func(label string) bool { return !slices.Contains(to.Labels, label) }) && keepsLabels(from, to)
	case from.Kind == change.KindBits:
		return to.Length >= from.Length
	case from.Kind == change.KindTime, from.Kind == change.KindDateTime, from.Kind == change.KindTimestamp:
		return to.Scale >= from.Scale
	}
	return from.Kind == change.KindJSON || from.Kind == change.KindDate || from.Kind == change.KindYear
}

// keepsLabels reports whether the labels that stay are spelt the same, and in a set are in the same order.
func keepsLabels(from, to change.Column) bool {
	last := -1
	for _, label := range from.Labels {
		i := slices.Index(to.Labels, label)
		if i < 0 && hasName(to.Labels, label) || i >= 0 && i < last && from.Kind == change.KindSet {
			return false
		}
		last = max(last, i)
	}
	return true
}

// converts reports whether the target makes of each value what the source did, or else
// fails. isStrict says that the source has refused to cut any value to fit.
func converts(from, to change.Column, isStrict, isPostgres bool) bool {
	least, _ := room(to)
	isPlain := !strings.Contains(from.MySQLType, "zerofill")
	isStrict = isStrict || from.IsVague // whose own length is not known
	switch {
	case from.Kind == change.KindUnknown || to.Kind == change.KindUnknown:
		return false
	case widens(from, to), from.Kind == change.KindDate && to.Kind == change.KindDateTime:
		return true
	case isExactNumber(from.Kind) && isText(to.Kind):
		return isPlain && (isStrict || least >= int64(wholeDigits(from)+from.Scale+len("-0.")))
	case from.Kind == change.KindInteger && to.Kind == change.KindFloat:
		return to.Size == 8 && to.Length == 0 && (isStrict || !to.Unsigned)
	case isLabelled(from.Kind) && isText(to.Kind):
		return isStrict || least >= int64(len(strings.Join(from.Labels, ",")))
	case !isStrict:
		return false
	case isExactNumber(to.Kind):
		return isExactNumber(from.Kind) || isText(from.Kind) || from.Kind == change.KindYear || from.Kind == change.KindBits
	case isText(to.Kind):
		return isText(from.Kind) || from.Kind == change.KindDate
	case isLabelled(to.Kind): // MySQL checks each value against the new labels
		return from.Kind == to.Kind && keepsLabels(from, to) || !isPostgres && isText(from.Kind)
	case to.Kind == change.KindJSON:
		return isText(from.Kind)
	case to.Kind == change.KindFloat:
		return from.Kind == change.KindFloat && to.Length == 0 || from.Kind == change.KindDecimal && to.Size == 8 && to.Length == 0
	case to.Kind == change.KindVarBinary, to.Kind == change.KindBlob, to.Kind == change.KindBinary && !isPostgres:
		return from.Kind.IsBytes() || !isPostgres && isText(from.Kind) && from.Charset != ""
	case to.Kind == change.KindDate:
		return from.Kind == change.KindDateTime && from.Scale == 0
	}
	return from.Kind == change.KindBits && to.Kind == change.KindBits
}
