package change

// IsDigits reports whether text is one or more decimal digits.
func IsDigits[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

// AppendUnsigned appends digits without the leading zeros, which JSON does not allow.
func AppendUnsigned(dst, digits []byte) (_ []byte, ok bool) {
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	return append(dst, digits...), IsDigits(digits)
}

var twoDigits = func() (all [100][2]byte) {
	for n := range all {
		all[n] = [2]byte{byte('0' + n/10), byte('0' + n%10)}
	}
	return all
}()

// AppendDigits appends the last width digits of n, with leading zeros. width is
// at most 9.
func AppendDigits(dst []byte, n uint32, width int) []byte {
	if width == 2 { // the scale of money
		return append(dst, twoDigits[n%100][0], twoDigits[n%100][1])
	}
	a, b, c, d := twoDigits[n/1e6%100], twoDigits[n/1e4%100], twoDigits[n/100%100], twoDigits[n%100]
	digits := [9]byte{byte('0' + n/1e8%10), a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]}
	return append(dst, digits[9-width:]...)
}
