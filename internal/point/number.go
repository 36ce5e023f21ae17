package point

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

// exact reads a JSON number without rounding. It is nil for one so long or so
// large that the work would be out of proportion.
func exact(number string) *big.Rat {
	if at := strings.IndexAny(number, "eE"); len(number) > 400 || at >= 0 && len(number)-at > len("e-123") {
		return nil
	}
	value, _ := new(big.Rat).SetString(number)
	return value
}

// Whole returns the digits of a JSON number that has no fraction, such as 20.0
// or 2e3, and whether it is one that fits a 64-bit integer of the given kind.
func Whole(number string, kind Kind) (digits string, ok bool) {
	if !jsonscan.IsNumber(number) {
		return "", false
	}
	if fits(number, kind) {
		return number, true
	}
	value := exact(number)
	if value == nil || !value.IsInt() {
		return "", false
	}
	digits = value.Num().String()
	return digits, fits(digits, kind)
}

func fits(digits string, kind Kind) bool {
	var err error
	if kind == Unsigned {
		_, err = strconv.ParseUint(digits, 10, 64)
	} else {
		_, err = strconv.ParseInt(digits, 10, 64)
	}
	return err == nil
}

// FloatRounds reports whether a JSON number is an integer that a float64 would
// change. Digits that a float prints as, as 1234567890123456800, are no change.
func FloatRounds(number string) bool {
	const safeDigits = 15
	if len(number) <= safeDigits || strings.ContainsAny(number, ".eE") {
		return false
	}
	f, _ := strconv.ParseFloat(number, 64)
	return strconv.FormatFloat(f, 'f', -1, 64) != number && strconv.FormatFloat(f, 'f', 0, 64) != number
}
