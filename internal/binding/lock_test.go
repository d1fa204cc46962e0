package binding

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The lock", func() {
	useRedis()

	lock := func(ctx context.Context) (context.Context, func()) {
		GinkgoHelper()
		held, unlock, err := store.Lock(ctx, chat)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(unlock)
		return held, unlock
	}
	timeLeft := func() time.Duration { return server.Client.PTTL(ctx, chatLock).Val() }

	It("has one holder at a time, for a short lease", func() {
		held, unlock := lock(ctx)
		Expect(timeLeft()).To(And(BeNumerically(">", 0), BeNumerically("<=", 10*time.Second)))
		Expect(store.Lock(ctx, chat)).Error().To(MatchError(ErrLocked))
		unlock()
		Expect(held.Err()).To(HaveOccurred())
		lock(ctx)
	})

	It("gives way to WeKnora's", func() {
		server.Client.SetNX(ctx, chatLock, "theirs", time.Minute)
		Expect(store.Lock(ctx, chat)).Error().To(MatchError(ErrLocked))
	})

	It("is renewed, and can be released, after the caller's context has ended", func() {
		caller, cancel := context.WithCancel(ctx)
		held, unlock := lock(caller)
		cancel()
		Expect(held.Done()).To(BeClosed())
		server.Client.Persist(ctx, chatLock)
		Eventually(timeLeft).Should(BeNumerically(">", 0))
		unlock()
		Expect(server.Client.Exists(ctx, chatLock).Val()).To(BeZero())
	})

	It("outlasts its lease while it is renewed, and is given up when Redis stays away for one", func() {
		store.lease = 3 * time.Second
		held, _ := lock(ctx)
		Consistently(held.Done(), store.lease+time.Second/2).ShouldNot(BeClosed())
		server.Stop()
		Eventually(held.Done()).Should(BeClosed())
		Expect(context.Cause(held)).To(MatchError(ErrLockLost))
	})

	It("cancels the work when another holder has it, and leaves that one's lock", func() {
		held, unlock := lock(ctx)
		server.Client.Set(ctx, chatLock, "theirs", time.Hour)
		Eventually(held.Done()).Should(BeClosed())
		Expect(context.Cause(held)).To(MatchError(ErrLockLost))
		unlock()
		Expect(timeLeft()).To(BeNumerically(">", time.Minute))
	})
})
