package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// bar is one rate of the plot, in tasks a second.
type bar struct {
	label string
	rate  float64
	ours  bool
}

func writePlot(file string, bars []bar) error {
	if len(bars) == 0 {
		return errors.New("there is nothing to plot without the row rate")
	}
	const width, top, pitch, left, longest = 720, 48, 32, 190, 450
	bars = slices.SortedFunc(slices.Values(bars), func(a, b bar) int { return cmp.Compare(b.rate, a.rate) })
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="28" font-weight="bold">Tasks a second: /bin/true on %d slots</text>
`, width, top+pitch*len(bars)+8, slots)
	for i, b := range bars {
		y, length, colour := top+pitch*i, max(longest*b.rate/bars[0].rate, 1), "#8c959f"
		if b.ours {
			colour = "#0969da"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+16, html.EscapeString(b.label))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="22" fill="%s"/>`, left, y, length, colour)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", left+length+8, y+16, number(b.rate))
	}
	return os.WriteFile(file, []byte(svg.String()+"</svg>\n"), 0o644)
}
