package command

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestTailIsShortValidText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw, limit := rapid.SliceOf(rapid.Byte()).Draw(t, "raw"), rapid.IntRange(4, 40).Draw(t, "limit")
		text, cut := tail(raw, nil, limit)
		if !utf8.ValidString(text) || len(text) > limit || len(raw) > limit && !cut {
			t.Fatalf("got %q, cut %v", text, cut)
		}
	})
}

func TestTailOfTextIsItsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw, limit := rapid.StringMatching("[aé报📎]*").Draw(t, "raw"), rapid.IntRange(4, 40).Draw(t, "limit")
		text, cut := tail([]byte(raw), nil, limit)
		if !strings.HasSuffix(raw, text) || cut != (text != raw) || cut && len(text) <= limit-utf8.UTFMax {
			t.Fatalf("got %q, cut %v", text, cut)
		}
	})
}

func TestTailShowsNoPartOfASecret(t *testing.T) {
	secrets := []string{"SECRET", "RETRY"}
	rapid.Check(t, func(t *rapid.T) {
		raw := rapid.StringMatching("(SECRET|SECRETRY|[a-z ])*").Draw(t, "raw")
		if text, _ := tail([]byte(raw), secrets, rapid.IntRange(4, 40).Draw(t, "limit")); text != strings.ToLower(text) {
			t.Fatalf("got %q", text)
		}
	})
}
