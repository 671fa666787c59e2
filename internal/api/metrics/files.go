package metrics

import "github.com/prometheus/client_golang/prometheus"

// CountFileBytes shows how much of its files a coordinator has sent down to its tiers.
func (m *Metrics) CountFileBytes(sent func() int64) {
	m.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "tasktier_file_sent_bytes_total", Help: "Bytes of stored files that have been sent whole to tiers.",
	}, func() float64 { return float64(sent()) }))
}
