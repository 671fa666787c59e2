package auth

import "github.com/tasktier/tasktier/tier"

// Submitters returns, by name, every user who may submit.
func (k *Keyring) Submitters() map[string]tier.Caller {
	callers := map[string]tier.Caller{}
	for _, h := range k.current.Load().holders {
		if h.user.Role >= Submit {
			callers[h.user.Name] = h.user.Caller()
		}
	}
	return callers
}
