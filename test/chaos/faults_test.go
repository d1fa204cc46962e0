//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
)

const (
	// pace is the time between two faults.
	pace = 160 * time.Millisecond
	// maxArmed bounds the faults that wait on one route, so that a quiet route is not shut for good.
	maxArmed = 4
)

// kind is a kind of fault.
type kind struct {
	name string
	// cards is its share of the deck.
	cards int
	deal  func(*storm, hand)
}

// hand is what a fault is dealt. Each draws the same from the seed, whatever it makes of it.
type hand struct {
	dice *rand.Rand
	slot int
	// struck is called when the fault has happened. One that finds no target is not counted.
	struck func()
}

var (
	anyRoute = []faultproxy.Route{
		faultproxy.Create, faultproxy.Create, faultproxy.Get, faultproxy.Get, faultproxy.List,
		faultproxy.Renew, faultproxy.Connect, faultproxy.Delete,
	}
	starts = []faultproxy.Route{faultproxy.Create, faultproxy.Connect}
	data   = []faultproxy.Route{faultproxy.Data}
)

var kinds = []kind{
	{"operator: SIGKILL", 2, func(s *storm, h hand) { h.strikeIf(s.operators.stop(syscall.SIGKILL)) }},
	{"operator: SIGKILL in mid-create", 1, (*storm).killInMidCreate},
	{"operator: SIGTERM", 1, func(s *storm, h hand) { h.strikeIf(s.operators.stop(syscall.SIGTERM)) }},
	{"operator: two at once", 2, func(s *storm, h hand) { h.strikeIf(s.operators.add()) }},
	{"Redis: restart from an old snapshot", 2, (*storm).restartRedis},
	{"Redis: flush", 2, func(s *storm, h hand) { h.strikeIf(s.redis.Client.FlushAll(ctx).Err() == nil) }},
	{"Redis: corrupt binding", 6, (*storm).corruptBinding},
	{"provider: 429, rate", 5, inject(anyRoute, faultproxy.RateLimit)},
	{"provider: 429, quota", 3, inject(starts, faultproxy.Quota)},
	{"provider: 5xx", 12, inject(anyRoute, faultproxy.Status(500), faultproxy.Status(502), faultproxy.Status(503))},
	{"provider: lost reply", 10, inject(anyRoute, faultproxy.LostReply)},
	{"provider: no answer", 3, inject(anyRoute, stall)},
	{"provider: create after its timeout", 2, (*storm).createLate},
	{"provider: late listing", 2, (*storm).listLate},
	{"provider: one false 404", 3, (*storm).denyOnce},
	{"data plane: 502 or lost reply", 12, inject(data, faultproxy.Status(502), faultproxy.LostReply)},
	{"sandbox: expiry", 14, onSandbox((*storm).expire)},
	{"sandbox: killed", 9, onSandbox((*storm).kill)},
	{"session: deleted", 6, (*storm).deleteSession},
	{"session: deleted in mid-create", 3, (*storm).deleteInMidCreate},
}

func (h hand) strikeIf(happened bool) {
	if happened {
		h.struck()
	}
}

// tally counts the faults that struck, by kind.
type tally map[string]int

func (t tally) total() (sum int) {
	for _, count := range t {
		sum += count
	}
	return sum
}

func (t tally) String() string {
	var text strings.Builder
	for _, k := range kinds {
		fmt.Fprintf(&text, "%6d  %s\n", t[k.name], k.name)
	}
	return text.String()
}

type storm struct {
	*workload
	// late is the work that faults have yet to do.
	late sync.WaitGroup

	mu     sync.Mutex
	over   bool
	struck tally
	armed  map[faultproxy.Route]int
	denied map[string]bool
}

// rage deals faults, while the sessions are in use, until enough have struck and every kind has.
func rage(load *workload, dice *rand.Rand, enough int) tally {
	s := &storm{workload: load, struck: tally{}, armed: map[faultproxy.Route]int{}, denied: map[string]bool{}}
	var deck []kind
	for _, k := range kinds {
		deck = append(deck, slices.Repeat([]kind{k}, k.cards)...)
	}
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	for dealt := 0; s.sofar().total() < enough || len(s.sofar()) < len(kinds); dealt++ {
		Expect(dealt).To(BeNumerically("<", 4*enough+10*len(deck)), "the faults find no targets:\n%s", s.sofar())
		if dealt%len(deck) == 0 {
			dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			GinkgoWriter.Printf("%d faults have struck\n", s.sofar().total())
		}
		k := deck[dealt%len(deck)]
		k.deal(s, hand{rand.New(rand.NewPCG(dice.Uint64(), 0)), dice.IntN(s.size), func() { s.count(k.name) }})
		s.use(dice.IntN(s.size), dice.IntN(6))
		if dealt%10 == 0 {
			s.replenish()
		}
		<-ticker.C
	}

	s.mu.Lock()
	s.over = true
	s.mu.Unlock()
	s.late.Wait()
	s.proxy.Heal()
	s.operators.keepOne()
	return s.sofar()
}

func (s *storm) count(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.struck[name]++
}

func (s *storm) sofar() tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.struck)
}

// use does what users do meanwhile. Half of the runs go to sessions that save their work.
func (s *storm) use(slot, choice int) {
	for choice == 0 && !checkpointed(slot) {
		slot = (slot + 1) % s.size
	}
	switch session := s.find(slot); {
	case session == nil:
	case choice <= 1:
		s.run(session)
	case choice == 2:
		s.edit(session)
	}
}

// arm has fault answer the next request of a route, unless the storm is over by then.
func (s *storm) arm(route faultproxy.Route, fault faultproxy.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.armed[route] == maxArmed {
		return
	}
	s.armed[route]++
	s.proxy.Inject(route, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		s.mu.Lock()
		s.armed[route]--
		over := s.over
		if !over {
			s.late.Add(1)
			defer s.late.Done()
		}
		s.mu.Unlock()
		if over {
			server.ServeHTTP(w, r)
		} else {
			fault(w, r, server)
		}
	}, 1)
}

func inject(routes []faultproxy.Route, faults ...faultproxy.Fault) func(*storm, hand) {
	return func(s *storm, h hand) {
		fault := faults[h.dice.IntN(len(faults))]
		s.arm(routes[h.dice.IntN(len(routes))], func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			h.struck()
			fault(w, r, server)
		})
	}
}

func stall(w http.ResponseWriter, r *http.Request, server http.Handler) {
	bounded, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	faultproxy.Hang(w, r.WithContext(bounded), server)
}

func (s *storm) killInMidCreate(h hand) {
	s.arm(faultproxy.Create, func(_ http.ResponseWriter, r *http.Request, server http.Handler) {
		defer GinkgoRecover()
		server.ServeHTTP(httptest.NewRecorder(), r)
		h.strikeIf(s.operators.stop(syscall.SIGKILL))
	})
}

func (s *storm) createLate(h hand) {
	delay := time.Duration(h.dice.IntN(4000)) * time.Millisecond
	s.arm(faultproxy.Create, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		h.struck()
		request := r.Clone(ctx)
		s.late.Go(func() {
			time.Sleep(delay)
			server.ServeHTTP(httptest.NewRecorder(), request)
		})
		faultproxy.Status(http.StatusGatewayTimeout)(w, r, server)
	})
}

func (s *storm) listLate(h hand) {
	s.arm(faultproxy.Create, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		h.struck()
		s.proxy.ListLate(5 * time.Second)
		defer s.proxy.ListLate(0)
		faultproxy.LostReply(w, r, server)
	})
}

// denyOnce lies once at most about each sandbox. Two lies would entitle the operator to replace it.
func (s *storm) denyOnce(h hand) {
	s.arm(faultproxy.Get, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		s.mu.Lock()
		again := s.denied[path.Base(r.URL.Path)]
		s.denied[path.Base(r.URL.Path)] = true
		s.mu.Unlock()
		if again {
			server.ServeHTTP(w, r)
			return
		}
		h.struck()
		faultproxy.Status(http.StatusNotFound)(w, r, server)
	})
}

// restartRedis loses all writes since the restart before, as a failover to a replica that lags would.
func (s *storm) restartRedis(h hand) {
	s.redis.Stop()
	time.Sleep(time.Duration(h.dice.IntN(1000)) * time.Millisecond)
	s.redis.Restart()
	h.struck()
	s.late.Go(func() {
		time.Sleep(3 * time.Second)
		s.redis.Client.Save(ctx) // if Redis is down again, the snapshot is older still
	})
}

func (s *storm) corruptBinding(h hand) {
	key := bindingKey(nameOf(h.slot))
	value := s.redis.Client.Get(ctx, key).Val()
	if value == "" {
		return
	}
	damage := [][]any{
		{"SET", key, value[:len(value)/2]},
		{"SET", key, strings.Replace(value, `"tenant_id":1`, `"tenant_id":"1"`, 1)},
		{"EVAL", "redis.call('DEL', KEYS[1]); return redis.call('RPUSH', KEYS[1], 'x')", 1, key},
	}
	h.strikeIf(s.redis.Client.Do(ctx, damage[h.dice.IntN(len(damage))]...).Err() == nil)
}

func onSandbox(act func(*storm, *v1alpha1.SessionSandbox) int) func(*storm, hand) {
	return func(s *storm, h hand) {
		if session := s.find(h.slot); session != nil && sandboxOf(session) != "" {
			h.strikeIf(act(s, session) == http.StatusNoContent)
		}
	}
}

func (s *storm) expire(session *v1alpha1.SessionSandbox) int {
	if session.Spec.ClassName == deletingClass {
		s.check.willKill(sandboxOf(session))
	}
	return call(http.MethodPost, s.providerURL+"/sandboxes/"+sandboxOf(session)+"/timeout", map[string]int{"timeout": 0})
}

func (s *storm) kill(session *v1alpha1.SessionSandbox) int {
	s.check.willKill(sandboxOf(session))
	return call(http.MethodDelete, s.providerURL+"/sandboxes/"+sandboxOf(session), nil)
}

func (s *storm) deleteSession(h hand) {
	session := s.find(h.slot)
	h.strikeIf(session != nil && s.delete(session))
}

func (s *storm) deleteInMidCreate(h hand) {
	then := []faultproxy.Fault{
		faultproxy.LostReply,
		func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) },
	}[h.dice.IntN(2)]
	s.arm(faultproxy.Create, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		defer GinkgoRecover()
		var request machine
		Expect(json.NewDecoder(r.Body).Decode(&request)).To(Succeed())
		for _, session := range s.sessions() {
			if string(session.UID) == request.Metadata[ownerTag] {
				h.strikeIf(s.delete(&session))
			}
		}
		then(w, r, server)
	})
}
