// Package layout holds the tests that keep imports pointing down, and the pure packages pure.
package layout
