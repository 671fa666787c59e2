package coordinator

// CollectFiles forgets the stored files that nothing has named for their grace. Its cost follows the tasks
// and the files, so it is for calling seldom. It reports whether it must be called again to finish.
func (c *Core) CollectFiles() (more bool) {
	if c.Files().Empty() {
		return false
	}
	c.KeepTaskFiles()
	c.KeepJobFiles()
	c.Controller.KeepFiles(c.KeepSpec)
	c.Keeper.KeepFiles(c.KeepSpec)
	return c.Files().Expire()
}
