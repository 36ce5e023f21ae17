package schema

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// plainNumber is short enough for a server to hold every digit.
var plainNumber = regexp.MustCompile(`^[+-]?(\d{1,40}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,3})?$`)

// isDouble reports whether the literal is written with an exponent.
func (l literal) isDouble() bool { return l.kind == numberLiteral && strings.ContainsAny(l.text, "eE") }

// number is nil if the default is not plainly one.
func (f *filler) number() *big.Rat {
	if f.value.kind == bytesLiteral {
		if !f.value.isNumeric || len(f.value.text) == 0 || len(f.value.text) > 8 {
			return nil
		}
		n := new(big.Int).SetBytes([]byte(f.value.text))
		if !n.IsInt64() && f.column.family() != integer {
			return nil // some servers take it as signed
		}
		return new(big.Rat).SetInt(n)
	}
	text := strings.Trim(f.plainText(), " ")
	if !plainNumber.MatchString(text) {
		return nil
	}
	if f.value.isDouble() {
		double, _ := strconv.ParseFloat(text, 64)
		text = strconv.FormatFloat(double, 'e', -1, 64)
	}
	n, _ := new(big.Rat).SetString(text) // nil for an infinity
	if n != nil && f.column.Unsigned && n.Sign() < 0 {
		return nil
	}
	return n
}

func (f *filler) integer() string {
	n := f.number()
	if n == nil {
		return ""
	}
	// A double rounds its halves otherwise, and a large one has other digits than it shows.
	if f.value.isDouble() && (n.Denom().Cmp(big.NewInt(2)) == 0 || n.Num().BitLen() > 53) {
		return ""
	}
	rounded, _ := new(big.Int).SetString(n.FloatString(0), 10)
	size, magnitude := 8*dataTypes[f.column.Type].bytes, rounded
	if !f.column.Unsigned {
		size--
	}
	if rounded.Sign() < 0 {
		magnitude = new(big.Int).Not(rounded)
	}
	if magnitude.BitLen() > size {
		return ""
	}
	return rounded.String()
}

func (f *filler) decimal() string {
	n := f.number()
	if n == nil || f.column.Scale > 38 {
		return ""
	}
	text := n.FloatString(f.column.Scale)
	whole, _, _ := strings.Cut(strings.TrimLeft(text, "-0"), ".")
	isNegativeZero := n.Sign() < 0 && strings.Trim(text, "-0.") == ""
	if isNegativeZero || len(whole) > f.column.Length-f.column.Scale {
		return ""
	}
	return quote(text)
}

func (f *filler) float() string {
	n, c := f.number(), f.column
	if n == nil {
		return ""
	}
	value, _ := n.Float64()
	if c.Length > 0 { // the server's own steps for FLOAT(M,D)
		unit, whole := math.Pow10(c.Scale), math.Floor(value)
		value = whole + math.RoundToEven((value-whole)*unit)/unit
		if math.Abs(value) > math.Pow10(c.Length-c.Scale)-1/unit {
			return ""
		}
	}
	width, least, most := 64, 0x1p-1022, math.MaxFloat64
	if c.Type == "float" {
		width, least, most = 32, 0x1p-126, math.MaxFloat32
	}
	isPlainZero := value == 0 && !strings.Contains(f.value.text, "-")
	if size := math.Abs(value); !isPlainZero && !(size >= least && size <= most) {
		return ""
	}
	if width == 32 {
		value = float64(float32(value))
	}
	return string(jsonwrite.AppendFloat(nil, value, width))
}

func (f *filler) bits() string {
	n := new(big.Int)
	if f.value.kind == numberLiteral {
		if _, ok := n.SetString(f.value.text, 10); !ok || n.Sign() < 0 {
			return ""
		}
	} else if raw, ok := f.bytes(); ok {
		n.SetBytes([]byte(raw))
	} else {
		return ""
	}
	if n.BitLen() > f.column.Length {
		return ""
	}
	return n.String()
}

func (f *filler) year() string {
	text := f.plainText()
	n, err := strconv.ParseUint(text, 10, 16)
	switch isNumber := f.value.kind == numberLiteral; {
	case err != nil || f.column.Width == 2:
		return ""
	case n == 0 && (isNumber || text == "0000"), n >= 1901 && n <= 2155:
	case n > 99 || len(text) > 2:
		return ""
	case n < 70:
		n += 2000
	default:
		n += 1900
	}
	return strconv.FormatUint(n, 10)
}
