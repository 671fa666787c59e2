package tier

// Filing says how a work's attempts reach their coordinator's file store.
type Filing struct {
	// Store is the id of the coordinator. The tier that it offers the work to vouches for that.
	Store string `json:"store"`
	// Logs is logs.archive: "all", "none", or empty for the logs of failed attempts.
	Logs string `json:"logs,omitempty"`
	// MaxBytes bounds one file, packed or unpacked. It is left out of a work that has none.
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Receive gives each attempt the outputs of the stages that its own follows.
	Receive bool `json:"receive,omitempty"`
}
