package command

import "time"

// SetOvertime changes overtime, and returns the function that changes it back.
func SetOvertime(d time.Duration) (restore func()) {
	usual := overtime
	overtime = d
	return func() { overtime = usual }
}
