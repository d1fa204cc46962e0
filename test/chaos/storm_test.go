//go:build chaos

package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
)

const (
	// pace is the time between two faults.
	pace = 160 * time.Millisecond
	// maxArmed bounds the faults that wait on one route, so that a quiet route is not shut for good.
	maxArmed = 4
)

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
	stopUse := load.keepUsing(rand.New(rand.NewPCG(dice.Uint64(), 0)))
	defer stopUse()
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	for dealt := 0; s.sofar().total() < enough || len(s.sofar()) < len(kinds); dealt++ {
		Expect(dealt).To(BeNumerically("<", 4*enough+10*len(deck)), "the faults find no targets:\n%s", s.sofar())
		if dealt%len(deck) == 0 {
			dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			GinkgoWriter.Printf("%d faults have struck; broken for good so far: %v\n", s.sofar().total(), slices.Collect(maps.Values(s.check.withPast(findings{}))))
		}
		k := deck[dealt%len(deck)]
		k.deal(s, hand{rand.New(rand.NewPCG(dice.Uint64(), 0)), dice.IntN(s.size), func() { s.count(k.name) }})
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
