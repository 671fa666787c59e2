//go:build !linux

package loop

import "time"

func suspended() time.Duration { return 0 }
