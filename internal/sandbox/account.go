package sandbox

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// secondOpinion separates the two gets that declare a sandbox gone: one backend fault can look like a 404.
const secondOpinion = 300 * time.Millisecond

// ErrUndecided marks a wait that says nothing about the sandbox's health, such as a lock that another writer holds.
var ErrUndecided = errors.New("trying again shortly")

// Undecided is a short wait for the given cause.
func Undecided(wait time.Duration, cause string) error {
	return problem.New(v1alpha1.ReasonProvisioning, "%s; %w", cause, ErrUndecided).After(wait)
}

// AccountOptions configures an Account.
type AccountOptions struct {
	// Name is the SandboxProvider's.
	Name         string
	Installation string
	Provider     Provider
	// Notify is told of a sandbox that needs its session's attention.
	Notify func(id string)
	// Measure is told of each call to the provider.
	Measure func(operation string, took time.Duration, err error)
}

// Account is one provider with one key. It remembers what it last saw of each sandbox, so that a steady
// session costs no request; it renews leases, and paces creates.
type Account struct {
	AccountOptions
	gate *gate

	mu           sync.Mutex
	sightings    map[string]*sighting
	health       error
	distrust     error
	syncInterval time.Duration
}

// sighting is what an Account knows of one sandbox.
type sighting struct {
	box Sandbox
	// at is when a call about this very sandbox last returned. A list that began before then knows less.
	at time.Time
	// doubted is set when the provider has to be asked before box is believed.
	doubted   bool
	connected bool
	missedAt  time.Time
	gone      bool
	lease     lease
}

// NewAccount returns an account that has seen nothing yet.
func NewAccount(options AccountOptions) *Account {
	return &Account{AccountOptions: options, gate: newGate(options.Name), sightings: map[string]*sighting{}}
}

// Configure applies the settings that can change without a new key or address.
func (a *Account) Configure(spec v1alpha1.SandboxProviderSpec) {
	a.gate.configure(spec.Limits)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.syncInterval = spec.SyncInterval.Value()
}

// SyncInterval is how often the account is listed.
func (a *Account) SyncInterval() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.syncInterval
}

// SetHealth records why no sandbox should be made here now, or nil.
func (a *Account) SetHealth(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.health = err
}

// Health returns what SetHealth recorded.
func (a *Account) Health() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.health
}

// SetDistrust records why a 404 proves nothing, or nil: a key for another account makes every sandbox look gone.
func (a *Account) SetDistrust(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.distrust = err
}

func (a *Account) distrusted() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.distrust
}

// Observe returns the last sighting of a sandbox, and asks the provider only if there is cause for doubt.
// It returns ErrGone only after the provider has said so twice.
func (a *Account) Observe(ctx context.Context, id string) (Sandbox, error) {
	seen := a.recall(id)
	switch {
	case seen.gone:
		return Sandbox{}, ErrGone
	case seen.box.ID != "" && !seen.doubted && seen.box.State != Starting:
		return seen.box, nil
	}
	if wait := time.Until(seen.missedAt.Add(secondOpinion)); wait > 0 {
		return Sandbox{}, confirming(id, wait)
	}
	box, err := a.get(ctx, id)
	if !errors.Is(err, ErrGone) {
		return box, err
	}
	if err := a.distrusted(); err != nil {
		return Sandbox{}, err
	}
	confirmed := !seen.missedAt.IsZero()
	a.update(id, func(s *sighting) {
		s.at, s.missedAt, s.doubted, s.gone = time.Now(), time.Now(), true, confirmed
	})
	if !confirmed {
		return Sandbox{}, confirming(id, secondOpinion)
	}
	return Sandbox{}, ErrGone
}

func confirming(id string, wait time.Duration) error {
	return Undecided(wait, "confirming that sandbox "+id+" is gone")
}

// Doubt makes the next Observe ask the provider.
func (a *Account) Doubt(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if seen := a.sightings[id]; seen != nil {
		seen.doubted = true
	}
}

// Inspect is Observe on the provider's word alone.
func (a *Account) Inspect(ctx context.Context, id string) (Sandbox, error) {
	a.Doubt(id)
	return a.Observe(ctx, id)
}

func (a *Account) get(ctx context.Context, id string) (Sandbox, error) {
	var box Sandbox
	err := a.call("get", func() (err error) { box, err = a.Provider.Get(ctx, id); return err })
	if err != nil {
		return Sandbox{}, err
	}
	return a.saw(box, false), nil
}

// Connect returns a sandbox with its tokens, resuming it if it is paused. It makes a request, and asks for the spec,
// only if the sandbox is not running or has not been connected to by this process.
func (a *Account) Connect(ctx context.Context, id string, spec func() (Spec, error)) (Sandbox, error) {
	if seen := a.recall(id); seen.connected && seen.box.State == Running {
		return seen.box, nil
	}
	wanted, err := spec()
	if err != nil {
		return Sandbox{}, err
	}
	var box Sandbox
	err = a.call("connect", func() (err error) { box, err = a.Provider.Connect(ctx, id, wanted); return err })
	if err != nil {
		a.Doubt(id)
		return Sandbox{}, err
	}
	return a.saw(box, true), nil
}

// Pause pauses a sandbox and stops renewing it.
func (a *Account) Pause(ctx context.Context, id string) error {
	if err := a.call("pause", func() error { return a.Provider.Pause(ctx, id) }); err != nil {
		a.Doubt(id)
		return err
	}
	a.update(id, func(s *sighting) {
		s.box.State, s.at, s.lease = Paused, time.Now(), lease{}
	})
	a.gate.madeRoom()
	return nil
}

// Restrict replaces a running sandbox's egress rule.
func (a *Account) Restrict(ctx context.Context, id string, egress v1alpha1.Egress) error {
	return a.call("restrict", func() error { return a.Provider.Restrict(ctx, id, egress) })
}

// DataPlane returns a client for a connected sandbox.
func (a *Account) DataPlane(box Sandbox, user string) *envd.Client {
	endpoint := a.Provider.Endpoint(box, envd.Port)
	endpoint.User = user
	return envd.New(endpoint)
}

func (a *Account) create(ctx context.Context, spec Spec) (Sandbox, error) {
	leave, err := a.gate.enter(ctx, a.held)
	if err != nil {
		return Sandbox{}, err
	}
	var box Sandbox
	began := time.Now()
	err = a.call("create", func() (err error) { box, err = a.Provider.Create(ctx, spec); return err })
	defer leave(err) // after the sighting, so that the sandbox is counted at all times
	if err != nil {
		return Sandbox{}, &createError{err}
	}
	box.Tags = spec.Tags
	box = a.saw(box, true)
	a.update(box.ID, func(s *sighting) { s.lease.deadline = began.Add(spec.Class.Spec.Lease.Value()) })
	return box, nil
}

// createError is the failure of a create that reached the provider.
type createError struct{ error }

func (e *createError) Unwrap() error { return e.error }

func (a *Account) delete(ctx context.Context, id string) error {
	// Under another account's key, the 404 of a delete would pass for success.
	if err := a.distrusted(); err != nil {
		return err
	}
	if err := a.call("delete", func() error { return a.Provider.Delete(ctx, id) }); err != nil {
		a.Doubt(id)
		return err
	}
	a.update(id, func(s *sighting) { *s = sighting{at: time.Now(), gone: true} })
	a.gate.madeRoom()
	return nil
}

func (a *Account) list(ctx context.Context, tags Tags) (boxes []Sandbox, err error) {
	err = a.call("list", func() (err error) { boxes, err = a.Provider.List(ctx, tags); return err })
	return boxes, err
}

// call makes one request, and gives its error the reason that a session reports.
func (a *Account) call(operation string, request func() error) error {
	began := time.Now()
	err := request()
	if errors.Is(err, ErrGone) {
		a.Measure(operation, time.Since(began), nil)
		return err
	}
	a.Measure(operation, time.Since(began), err)
	if err == nil {
		return nil
	}
	reason := v1alpha1.ReasonProviderNotReady
	switch {
	case errors.Is(err, ErrQuota):
		reason = v1alpha1.ReasonQuotaExceeded
	case errors.Is(err, ErrRejected):
		reason = v1alpha1.ReasonUnsupported
	}
	failure := problem.New(reason, "SandboxProvider %q: %w", a.Name, err)
	if throttled, ok := errors.AsType[*ThrottledError](err); ok {
		// Whichever call was refused, creates give way, so that renewals and deletes get the requests there are.
		failure.RetryAfter = throttled.RetryAfter
		a.gate.hold(max(throttled.RetryAfter, time.Second), failure)
	}
	return failure
}

// saw records a direct answer about a sandbox, and returns it with what only earlier answers had.
func (a *Account) saw(box Sandbox, connected bool) Sandbox {
	a.update(box.ID, func(s *sighting) {
		box.AccessToken = cmp.Or(box.AccessToken, s.box.AccessToken)
		box.TrafficToken = cmp.Or(box.TrafficToken, s.box.TrafficToken)
		box.Locked = box.Locked || s.box.Locked
		box.Template = cmp.Or(box.Template, s.box.Template)
		box.StartedAt = cmp.Or(box.StartedAt, s.box.StartedAt)
		if len(box.Tags) == 0 {
			box.Tags = s.box.Tags
		}
		s.connected = box.State == Running && (connected || s.connected)
		s.box, s.at, s.doubted, s.missedAt, s.gone = box, time.Now(), false, time.Time{}, false
		s.lease.learn(box)
	})
	return box
}

// supply fills in a traffic token that the provider will not give out again.
func (a *Account) supply(box Sandbox, token string) Sandbox {
	if box.TrafficToken == "" && token != "" {
		box.TrafficToken = token
		a.update(box.ID, func(s *sighting) { s.box.TrafficToken = token })
	}
	return box
}

func (a *Account) recall(id string) sighting {
	a.mu.Lock()
	defer a.mu.Unlock()
	if seen := a.sightings[id]; seen != nil {
		return *seen
	}
	return sighting{}
}

func (a *Account) update(id string, change func(*sighting)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(a.sightingOf(id))
}

// sightingOf needs a.mu.
func (a *Account) sightingOf(id string) *sighting {
	seen := a.sightings[id]
	if seen == nil {
		seen = &sighting{}
		a.sightings[id] = seen
	}
	return seen
}
