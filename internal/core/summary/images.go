package summary

import "github.com/tasktier/tasktier/tier"

// A tier that says nothing of images takes a task that names one, as the first release does. So
// summaries count the nodes that do not.
const (
	// NoImages is the mark of a node that refuses tasks with an image.
	NoImages tier.Capability = "no_images"
	// Images is what such a task asks of a placement. It is never sent.
	Images tier.Capability = "images"
)

// TakesImages reports whether some node at or below a child may take a task with an image.
func TakesImages(p *tier.Profile) bool { return p.Nodes > p.Capabilities[NoImages] }
