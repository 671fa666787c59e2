package number

import "testing"

func TestNumbersAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{"010": 10, "09": 9, "\t-3\t": -3, "1_000": 1000, "1e3": 1000, "2.0": 2} {
		if got, err := Whole(text); got != want || err != nil {
			t.Errorf("Whole(%q) gave %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]int64{"010": 10_000, ".5": 500, "500m": 500, "\t1500m\t": 1500, "0.001": 1} {
		if got, err := MilliCPU(text); got != want || err != nil {
			t.Errorf("MilliCPU(%q) gave %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0x10", "0x1p4", "1,000", "NaN", "inf", "1e16", "0.0001", "0.5m", "500M", "m", "-5m"} {
		if n, err := Whole(text); err == nil {
			t.Errorf("Whole(%q) gave %d", text, n)
		}
		if n, err := MilliCPU(text); err == nil {
			t.Errorf("MilliCPU(%q) gave %d", text, n)
		}
	}
}
