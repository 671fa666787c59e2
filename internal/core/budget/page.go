package budget

// Meter adds up the items of one page. The zero Meter is empty.
type Meter struct{ bytes int }

// Add counts an item. Give a pointer, which saves a copy.
func (m *Meter) Add(item any) { m.bytes += Size(item) }

// Full reports whether the page must end.
func (m *Meter) Full() bool { return m.bytes >= Page }
