package binding

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrChanged means that the key no longer holds what a change was based on. Read it again.
var ErrChanged = errors.New("the binding has changed since it was read")

const quarantineTime = 7 * 24 * time.Hour

// Each script returns 1 if the key is as the caller wants it, also when an earlier try made it so.
// pcall turns a key of another type into a table, which equals no string.
var (
	writeScript = redis.NewScript(`
local new, old = ARGV[1], ARGV[2]
local current = redis.pcall('GET', KEYS[1])
if current == new then return 1 end
if not old then return redis.call('SET', KEYS[1], new, 'NX') and 1 or 0 end
if current ~= old then return 0 end
redis.call('SET', KEYS[1], new)
return 1`)

	removeScript = redis.NewScript(`
local old, provider, sandbox = ARGV[1], ARGV[2], ARGV[3]
local current = redis.pcall('GET', KEYS[1])
if not current then return 1 end
if current ~= old then
  local ok, b = pcall(cjson.decode, current)
  if not ok or type(b) ~= 'table' or b.version ~= 1 or b.provider ~= provider or b.sandbox_id ~= sandbox then return 0 end
end
redis.call('DEL', KEYS[1])
return 1`)

	quarantineScript = redis.NewScript(`
local ttl, old = ARGV[1], ARGV[2]
local current = redis.pcall('GET', KEYS[1])
if not current then return 1 end
if (old and current ~= old) or (not old and type(current) == 'string') then return 0 end
redis.call('RENAME', KEYS[1], KEYS[2])
redis.call('PEXPIRE', KEYS[2], ttl)
return 1`)
)

// run returns refusal if the script declines.
func (s *Store) run(ctx context.Context, op string, script *redis.Script, refusal error, keys []string, args ...any) error {
	var done bool
	err := s.exchange(ctx, op, func(ctx context.Context) (err error) {
		done, err = script.Run(ctx, s.client, keys, args...).Bool()
		return err
	})
	if err == nil && !done {
		return refusal
	}
	return err
}

// Write binds b if the key still holds what old read, which must be Absent or Valid, and returns the new record.
// While the sandbox ID stays, it keeps the fields that it does not know, and the stored token if b has none.
func (s *Store) Write(ctx context.Context, old Record, b Binding) (Record, error) {
	if err := old.Identity.check(); err != nil {
		return Record{}, err
	}
	key := s.Key(old.Identity)
	if old.State != Absent && old.State != Valid {
		return Record{}, fmt.Errorf("%s is %s and must not be overwritten", key, old.State)
	}
	value, err := encode(old, b)
	if err != nil {
		return Record{}, fmt.Errorf("encode %s: %w", key, err)
	}
	record := decode(old.Identity, value)
	if record.State != Valid {
		return Record{}, fmt.Errorf("refusing to write %s: %s", key, record.Flaw)
	}
	if err := s.run(ctx, "write", writeScript, ErrChanged, []string{key}, old.withRaw(value)...); err != nil {
		return Record{}, err
	}
	return record, nil
}

// Remove deletes a binding while it names the provider and sandbox that old does. One that is absent is fine.
func (s *Store) Remove(ctx context.Context, old Record) error {
	key := s.Key(old.Identity)
	switch old.State {
	case Absent:
		return nil
	case Valid:
		return s.run(ctx, "remove", removeScript, ErrChanged, []string{key}, *old.raw, old.Binding.Provider, old.Binding.SandboxID)
	default:
		return fmt.Errorf("%s is %s and must not be removed", key, old.State)
	}
}

// Quarantine moves a corrupt value to <binding key>:corrupt for 7 days, if the key still has the same bytes
// or still holds no string.
func (s *Store) Quarantine(ctx context.Context, old Record) error {
	keys := []string{s.Key(old.Identity), s.key(old.Identity, corruptSuffix)}
	if old.State != Corrupt {
		return fmt.Errorf("%s is %s and must not be quarantined", keys[0], old.State)
	}
	return s.run(ctx, "quarantine", quarantineScript, ErrChanged, keys, old.withRaw(quarantineTime.Milliseconds())...)
}

// withRaw returns a script's arguments: first, then the string that was read, if there was one.
func (r Record) withRaw(first any) []any {
	if r.raw == nil {
		return []any{first}
	}
	return []any{first, *r.raw}
}
