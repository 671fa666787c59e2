package metrics

import "github.com/prometheus/client_golang/prometheus"

// reading is the gauges of one scrape. It is a prometheus.Collector.
type reading struct {
	gauges   map[series]float64
	counters []prometheus.Metric
}

type series struct {
	desc   *prometheus.Desc
	labels [3]string
	count  int
}

// add adds to a gauge, so values that fall under one label are summed.
func (r *reading) add(desc *prometheus.Desc, value float64, labels ...string) {
	if r.gauges == nil {
		r.gauges = map[series]float64{}
	}
	s := series{desc: desc}
	s.count = copy(s.labels[:], labels)
	r.gauges[s] += value
}

// zeroes shows a gauge for each value of its one label.
func zeroes[S ~string](r *reading, desc *prometheus.Desc, values ...S) {
	for _, value := range values {
		r.add(desc, 0, string(value))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Describe says nothing, since which gauges there are differs from scrape to scrape.
func (*reading) Describe(chan<- *prometheus.Desc) {}

func (r *reading) Collect(out chan<- prometheus.Metric) {
	for s, value := range r.gauges {
		metric, err := prometheus.NewConstMetric(s.desc, prometheus.GaugeValue, value, s.labels[:s.count]...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(s.desc, err)
		}
		out <- metric
	}
	for _, counter := range r.counters {
		out <- counter
	}
}
