package failure

import "regexp"

// Sign is a failure that is known by the words of a server.
type Sign struct {
	Class Class
	Fix   string
	words *regexp.Regexp
}

// NewSign takes the words as a regular expression.
func NewSign(words string, class Class, fix string) Sign {
	return Sign{class, fix, regexp.MustCompile(words)}
}

// Signs are the known failures of one kind of server.
type Signs []Sign

// Find returns the first that matches an answer.
func (signs Signs) Find(answer string) (found Sign, ok bool) {
	for _, sign := range signs {
		if sign.words.MatchString(answer) {
			return sign, true
		}
	}
	return Sign{}, false
}
