package binding

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func bindMany(s *Store, count int) []Identity {
	GinkgoHelper()
	ids := make([]Identity, count)
	for i := range ids {
		ids[i] = Identity{TenantID: uint64(i + 1), SessionID: fmt.Sprint("team.chat:", i)}
		Expect(s.Write(ctx, Record{Identity: ids[i]}, bindingOf(fmt.Sprint("i", i)))).Error().To(Succeed())
	}
	return ids
}

var _ = Describe("Reading", func() {
	useRedis()

	It("answers for many sessions in their order, whatever each key holds", func() {
		ids := bindMany(store, batchSize+2)
		server.Client.Del(ctx, store.Key(ids[0]), store.Key(ids[1]))
		server.Client.SAdd(ctx, store.Key(ids[1]), "x")
		records, err := store.ReadAll(ctx, ids)
		Expect(err).NotTo(HaveOccurred())
		Expect([]State{records[0].State, records[1].State}).To(Equal([]State{Absent, Corrupt}))
		for i := 2; i < len(ids); i++ {
			Expect(records[i].Binding.SandboxID).To(Equal(fmt.Sprint("i", i)))
		}
		Expect(store.Scan(ctx)).To(HaveLen(len(ids) - 1))
	})

	It("scans the bindings of its own namespace, taken literally", func() {
		bindMany(open(Options{URL: server.URL, Namespace: "ab"}), 2)
		for _, namespace := range []string{"a*", "a?", "a[b]", `a\b`, "a"} {
			own := open(Options{URL: server.URL, Namespace: " " + namespace + "\n"})
			id := bindMany(own, 1)[0]
			Expect(own.Key(id)).To(Equal("weknora:sandbox:session:{" + namespace + ":1:team.chat:0}:binding"))
			server.Client.MSet(ctx, own.Key(id)+":corrupt", "x", own.key(id, lockSuffix), "x", own.prefix+"x:y}:binding", "x")
			Expect(own.Scan(ctx)).To(ConsistOf(HaveField("Identity", id)))
		}
	})

	It("sees a turn as open while it has references", func() {
		closed, mistyped := Identity{1, "closed"}, Identity{1, "mistyped"}
		server.Client.HSet(ctx, chatTurn, "refs", 2, "rebuild", 1)
		server.Client.HSet(ctx, store.key(closed, turnSuffix), "refs", 0)
		server.Client.Set(ctx, store.key(mistyped, turnSuffix), "1", 0)
		Expect(store.OpenTurns(ctx, []Identity{{1, "none"}, chat, closed, mistyped})).To(Equal([]bool{false, true, false, false}))
	})
})

var _ = Describe("An outage", func() {
	useRedis()

	It("is an error, never an absent binding, and ends with Redis's return", func() {
		var failures atomic.Int32
		store.Observe(func(_ string, _ time.Duration, err error) {
			if err != nil {
				failures.Add(1)
			}
		})
		absent := read()
		Expect(failures.Load()).To(BeZero())

		server.Stop()
		Expect(store.Read(ctx, chat)).Error().To(HaveOccurred())
		Expect(store.Scan(ctx)).Error().To(HaveOccurred())
		Expect(store.OpenTurns(ctx, []Identity{chat})).Error().To(HaveOccurred())
		Expect(store.Write(ctx, absent, bindingOf("i1"))).Error().To(And(HaveOccurred(), Not(MatchError(ErrChanged))))
		Expect(store.Lock(ctx, chat)).Error().To(And(HaveOccurred(), Not(MatchError(ErrLocked))))
		Expect(failures.Load()).To(BeEquivalentTo(5))

		server.Restart()
		Eventually(store.Ping).WithArguments(ctx).Should(Succeed())
		write(absent, bindingOf("i1"))
	})

	It("ends a call to a Redis that does not answer", func() {
		Expect(server.Client.ClientPause(ctx, time.Hour).Err()).To(Succeed())
		Expect(store.Read(ctx, chat)).Error().To(HaveOccurred())
	})

	It("that swallows a reply does not make a change look refused", func() {
		var lose atomic.Bool
		store = open(Options{URL: lossyProxy(server.Addr, &lose)})
		losing := func(change func()) {
			GinkgoHelper()
			lose.Store(true)
			change()
			Expect(lose.Load()).To(BeFalse(), "no reply was lost")
		}
		losing(func() { write(read(), bindingOf("i1")) })
		losing(func() { write(read(), bindingOf("i2")) })
		losing(func() { Expect(store.Remove(ctx, read())).To(Succeed()) })
		losing(func() { Expect(store.Quarantine(ctx, plant("{"))).To(Succeed()) })
		losing(func() {
			_, unlock, err := store.Lock(ctx, chat)
			Expect(err).NotTo(HaveOccurred())
			unlock()
		})
	})
})

// lossyProxy hangs up in place of the next reply by which a script reports success, once lose is set.
func lossyProxy(target string, lose *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	relay := func(client net.Conn) {
		defer client.Close()
		redis, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer redis.Close()
		go func() { _, _ = io.Copy(redis, client) }()
		for reply := make([]byte, 4096); ; {
			n, err := redis.Read(reply)
			if err != nil || bytes.Equal(reply[:n], []byte(":1\r\n")) && lose.Swap(false) {
				return
			}
			_, _ = client.Write(reply[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}
