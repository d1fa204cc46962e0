//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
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
		h.strikeIf(s.delete(&v1alpha1.SessionSandbox{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: strings.TrimPrefix(request.Metadata[sessionTag], namespace+"."), UID: types.UID(request.Metadata[ownerTag]),
		}}))
		then(w, r, server)
	})
}
