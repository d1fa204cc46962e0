package staging

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/sessionsandbox/sessionsandbox/internal/staging/archive"
)

// Without returns the ledger of a checkpoint that leaves out the files that excluded names. Of those, the
// ones that workspaceFiles brought are seeded again after a restore, and not taken as deleted by the agent.
func (l Ledger) Without(excluded func(path string) bool) (Ledger, error) {
	var state ledgerState
	if err := json.Unmarshal(l.State, &state); err != nil {
		return Ledger{}, err
	}
	have, indexes := parseManifest(state.Manifest, ""), map[string][]byte{}
	for _, rec := range have.sorted() {
		index := state.Indexes[rec.Index]
		switch {
		case rec.List != workspaceFiles:
			continue
		case excluded(rec.Path):
			delete(have.records, rec.key)
			continue
		case rec.Index == "":
			continue
		}
		files := decodeIndex(index, rec)
		if names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), excluded); len(names) < len(files) {
			index = nil
			for _, name := range names {
				index = append(index, encodeIndex([]archive.File{files[name]})...)
			}
			rec.Index, rec.Stamp = fmt.Sprintf("%x", sha256.Sum256(index)), ""
			have.records[rec.key] = rec
		}
		indexes[rec.Index] = index
	}
	state.Manifest, state.Indexes = have.manifest(nil), indexes
	var err error
	l.State, err = json.Marshal(state)
	return l, err
}
