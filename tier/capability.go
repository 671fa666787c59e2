package tier

// Capability names a feature that a tier must know of in order to pass a task on intact, or run it.
// A work that requires one goes only through tiers that have it.
type Capability string
