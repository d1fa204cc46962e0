//go:build bench

package bench_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd/processpb"
)

// hollowProvider speaks E2B's protocol and starts no processes: uploads are discarded, and every command succeeds.
type hollowProvider struct {
	http.ServeMux
	mu    sync.Mutex
	boxes map[string]*hollowBox
	// order has the IDs in the order of their making, and is what a list pages through.
	order []string

	pages, renewals, others, dataPlane, missed atomic.Int64
}

type hollowBox struct {
	ID           string            `json:"sandboxID"`
	Template     string            `json:"templateID"`
	State        string            `json:"state"`
	Metadata     map[string]string `json:"metadata"`
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	AccessToken  string            `json:"envdAccessToken,omitempty"`
	TrafficToken string            `json:"trafficAccessToken,omitempty"`
}

type hollowRequest struct {
	Timeout, Duration int
	Metadata          map[string]string
}

func (r hollowRequest) deadline() time.Time {
	return time.Now().Add(time.Duration(r.Timeout+r.Duration) * time.Second)
}

func newHollowProvider() *hollowProvider {
	p := &hollowProvider{boxes: map[string]*hollowBox{}}
	p.HandleFunc("POST /sandboxes", p.create)
	p.HandleFunc("GET /v2/sandboxes", p.list)
	p.HandleFunc("/sandboxes/{id}", p.one)
	p.HandleFunc("POST /sandboxes/{id}/{action}", p.one)
	p.HandleFunc("POST /files", func(w http.ResponseWriter, r *http.Request) {
		p.dataPlane.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, `[{"type":"file"}]`)
	})
	p.Handle(processpb.ProcessStartProcedure, connect.NewServerStreamHandler(processpb.ProcessStartProcedure, p.start))
	return p
}

func (p *hollowProvider) start(_ context.Context, _ *connect.Request[processpb.StartRequest], stream *connect.ServerStream[processpb.StartResponse]) error {
	p.dataPlane.Add(1)
	for _, event := range []*processpb.ProcessEvent{
		{Event: &processpb.ProcessEvent_Start{Start: &processpb.StartEvent{Pid: 2}}},
		{Event: &processpb.ProcessEvent_Data{Data: &processpb.DataEvent{Output: &processpb.DataEvent_Stdout{Stdout: []byte{0, 0}}}}},
		{Event: &processpb.ProcessEvent_End{End: &processpb.EndEvent{Exited: true}}},
	} {
		if err := stream.Send(&processpb.StartResponse{Event: event}); err != nil {
			return err
		}
	}
	return nil
}

func (p *hollowProvider) create(w http.ResponseWriter, r *http.Request) {
	p.others.Add(1)
	var request hollowRequest
	_ = json.NewDecoder(r.Body).Decode(&request)
	p.mu.Lock()
	box := hollowBox{
		ID: fmt.Sprintf("i%020d", time.Now().UnixNano()), Template: "base", State: "running", Metadata: request.Metadata,
		StartedAt: time.Now(), EndAt: request.deadline(), AccessToken: strings.Repeat("a", 64), TrafficToken: strings.Repeat("t", 64),
	}
	p.boxes[box.ID], p.order = new(box), append(p.order, box.ID)
	p.mu.Unlock()
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(box)
}

func (p *hollowProvider) one(w http.ResponseWriter, r *http.Request) {
	var request hollowRequest
	_ = json.NewDecoder(r.Body).Decode(&request)
	p.mu.Lock()
	defer p.mu.Unlock()
	box := p.boxes[r.PathValue("id")]
	switch action := r.PathValue("action"); {
	case box == nil:
		p.others.Add(1)
		http.Error(w, `{"code":404,"message":"no such sandbox"}`, http.StatusNotFound)
	case action == "refreshes" || action == "timeout":
		p.renewals.Add(1)
		if time.Now().After(box.EndAt) {
			p.missed.Add(1)
		}
		box.EndAt = request.deadline()
		w.WriteHeader(http.StatusNoContent)
	default:
		p.others.Add(1)
		_ = json.NewEncoder(w).Encode(box)
	}
}

func (p *hollowProvider) list(w http.ResponseWriter, r *http.Request) {
	filter, _ := url.ParseQuery(r.URL.Query().Get("metadata"))
	next, _ := strconv.Atoi(r.URL.Query().Get("nextToken"))
	if len(filter) == 0 {
		p.pages.Add(1)
	} else {
		p.others.Add(1)
	}
	page := []hollowBox{}
	p.mu.Lock()
	for ; next < len(p.order) && len(page) < 100; next++ {
		if box := *p.boxes[p.order[next]]; box.matches(filter) {
			box.AccessToken, box.TrafficToken = "", ""
			page = append(page, box)
		}
	}
	if next < len(p.order) {
		w.Header().Set("X-Next-Token", strconv.Itoa(next))
	}
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(page)
}

func (b hollowBox) matches(filter url.Values) bool {
	for key, values := range filter {
		if !slices.Contains(values, b.Metadata[key]) {
			return false
		}
	}
	return true
}

func (p *hollowProvider) loseAll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boxes, p.order = map[string]*hollowBox{}, nil
}

// missedLeases counts the renewals that came too late, and the sandboxes that are overdue now.
func (p *hollowProvider) missedLeases() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	missed := p.missed.Load()
	for _, box := range p.boxes {
		if time.Now().After(box.EndAt) {
			missed++
		}
	}
	return missed
}
