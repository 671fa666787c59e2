// Package number owns reading the numbers that people type, so that one reads alike in a flag, a
// file and a setting.
package number

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// Whole reads a whole number, always as decimal: 010 is ten. It also takes 1_000, 1e3 and 2.0.
func Whole(text string) (int64, error) {
	n, valid := decimal(text)
	// 1.000 is one or a thousand, by country.
	_, decimals, _ := strings.Cut(strings.TrimSpace(text), ".")
	if !valid || n != math.Trunc(n) || math.Abs(n) > 1e15 || decimals == "000" {
		return 0, fmt.Errorf("%q is not a whole number, such as 1000", text)
	}
	return int64(n), nil
}

// MilliCPU reads an amount of CPU, such as 8, 0.5 or 500m, and returns thousandths of a core.
func MilliCPU(text string) (int64, error) {
	amount := strconv.Quote(strings.TrimSpace(text))
	if n, valid := decimal(text); valid {
		amount = strconv.FormatFloat(n, 'f', -1, 64)
	}
	var r task.Request
	if r.UnmarshalJSON([]byte(`{"cpu":`+amount+`}`)) != nil || r.MilliCPU > 1e9 {
		return 0, fmt.Errorf("%q is not a number of cores from 0.001 to 1000000, in steps of 0.001, such as 8, 0.5 or 500m", text)
	}
	return r.MilliCPU, nil
}

func decimal(text string) (n float64, valid bool) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}
