// Package text reads text as people save it, and shortens and quotes text for messages.
package text

import (
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Head returns the start of s, as valid UTF-8 of at most limit bytes. Invalid bytes become U+FFFD.
func Head(s string, limit int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}

// Tail returns the end of s in the same way.
func Tail(s string, limit int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	return strings.ToValidUTF8(s[max(0, len(s)-limit):], "")
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// ShellWord quotes a name for a command that a user may paste into a shell.
func ShellWord(name string) string {
	if plainWord.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Decode returns the text of a file as an editor saved it. A byte order mark says which encoding it has, and is left out.
func Decode(saved []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), saved) // It replaces what it cannot decode.
	return string(decoded)
}

// Value is Decode for a key, a token or a URL, which has no space around it.
func Value(saved []byte) string { return strings.TrimSpace(Decode(saved)) }

// Digest returns a SHA-256 digest that a person has pasted, as bare hex digits in lower case.
func Digest(pasted string) string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(pasted)), "sha256:")
}

// Stem shortens an object's name to at most limit bytes, so that a suffix that begins with a hyphen makes a valid name of it.
func Stem(name string, limit int) string { return strings.TrimRight(Head(name, limit), ".") }
