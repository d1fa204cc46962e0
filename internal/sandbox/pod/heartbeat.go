package pod

import (
	"context"
	"sync"
	"time"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
)

const (
	// beat also delays a pool's refill, which would otherwise compete with the session that caused it.
	beat = 200 * time.Millisecond
	// maxRenewalGap is short enough to keep the connection to a warm Pod open for its claim.
	maxRenewalGap = 30 * time.Second
)

// pools is what the provider knows of its warm Pods beyond their objects: whether their agents answer.
type pools struct {
	// resizing keeps two callers from filling one gap.
	resizing sync.Mutex

	mu      sync.Mutex
	leases  map[string]time.Duration // by class
	pulses  map[string]*pulse        // by Pod
	stirred map[string]bool          // the classes to report on the next beat
}

type pulse struct {
	answered, asking bool
	due              time.Time
}

func newPools() pools {
	return pools{leases: map[string]time.Duration{}, pulses: map[string]*pulse{}, stirred: map[string]bool{}}
}

func (s *pools) keep(class string, lease time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases[class] = lease
}

func (s *pools) drop(class string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leases, class)
}

func (s *pools) stir(class string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stirred[class] = true
}

// answers reports whether a warm Pod runs, and took its last renewal.
func (s *pools) answers(pod *facts) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.pulses[pod.Name]
	return pod.box.State == sandbox.Running && last != nil && last.answered
}

// keepWarm renews the warm Pods until ctx ends. After that they end by themselves.
func (p *Provider) keepWarm(ctx context.Context) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			for class := range p.renewDue(ctx) {
				p.options.PoolChanged(class)
			}
		}
	}
}

// renewDue starts the renewals that are due, and returns the classes whose pools have changed.
func (p *Provider) renewDue(ctx context.Context) map[string]bool {
	s := &p.pools
	s.mu.Lock()
	defer s.mu.Unlock()
	current := make(map[string]*pulse, len(s.pulses))
	for class, lease := range s.leases {
		for _, pod := range p.view.pool(class) {
			if pod.box.State != sandbox.Running {
				continue
			}
			last := s.pulses[pod.Name]
			if last == nil {
				last = &pulse{}
			}
			current[pod.Name] = last
			if !last.asking && time.Now().After(last.due) {
				last.asking = true
				go p.renewWarm(ctx, pod, lease, last)
			}
		}
	}
	stirred := s.stirred
	s.pulses, s.stirred = current, map[string]bool{}
	return stirred
}

func (p *Provider) renewWarm(ctx context.Context, pod *facts, lease time.Duration, last *pulse) {
	answered, gap := true, min(lease/3, maxRenewalGap)
	if err := p.agent(pod).Lease(ctx, lease); err != nil {
		answered, gap = false, time.Second
	}
	p.pools.mu.Lock()
	defer p.pools.mu.Unlock()
	if answered != last.answered {
		p.pools.stirred[pod.class] = true
	}
	*last = pulse{answered: answered, due: time.Now().Add(gap)}
}
