package retry

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	k8sretry "k8s.io/client-go/util/retry"
)

// OnConflict repeats a read and write of an object while the write conflicts. It outlasts the status writes of a session that is starting.
func OnConflict(change func() error) error {
	return k8sretry.RetryOnConflict(wait.Backoff{Steps: 12, Duration: 5 * time.Millisecond, Factor: 1.5, Jitter: 0.5}, change)
}
