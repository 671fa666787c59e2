package config

import (
	"path/filepath"

	"github.com/tasktier/tasktier/tier"
)

// ProcessPool is how the provider process runs node masters.
type ProcessPool struct {
	// Dir holds a directory for each node. Program is empty for the branch's own executable.
	Dir, Program string
}

// AWSPool is the Auto Scaling group of the provider aws. What is empty is left to the SDK.
type AWSPool struct{ Group, Region, Endpoint string }

func init() {
	extend(func() extension { return new(ProcessPool) })
	extend(func() extension { return new(AWSPool) })
}

// ProcessPool returns the settings of the provider process.
func (s *Settings) ProcessPool() *ProcessPool { return extensionOf[*ProcessPool](s) }

// AWSPool returns the settings of the provider aws.
func (s *Settings) AWSPool() *AWSPool { return extensionOf[*AWSPool](s) }

func (s *Settings) usesProvider(name string) func() bool {
	return func() bool { return s.Tier.Kind == tier.Branch && s.Pool.Provider == name }
}

func (p *ProcessPool) section(s *Settings) section {
	check := func() error {
		if p.Dir == "" {
			p.Dir = filepath.Join(s.DataDir, "pool")
		}
		return nil
	}
	return section{title: "A pool of local processes", only: TierMaster, applies: s.usesProvider("process"), check: check, keys: []key{
		one("pool.process.dir", &p.Dir, filePath, "(pool, in data.dir)", "Where each node gets a directory, for its data and its log."),
		one("pool.process.program", &p.Program, filePath, "(the branch's own)", "The `tiermaster` that nodes run."),
	}}
}

func (p *AWSPool) section(s *Settings) section {
	check := func() error {
		if p.Group == "" {
			return s.fault("pool.provider", "needs pool.aws.group, the name of an EC2 Auto Scaling group")
		}
		return nil
	}
	return section{title: "A pool on AWS", only: TierMaster, applies: s.usesProvider("aws"), check: check, keys: []key{
		one("pool.aws.group", &p.Group, anyText, "(required)", "The EC2 Auto Scaling group that launches the nodes."),
		one("pool.aws.region", &p.Region, word, "(the SDK's)", "The group's region."),
		one("pool.aws.endpoint", &p.Endpoint, daemonURL, "(the SDK's)", "One URL for both the Auto Scaling and the EC2 API."),
	}}
}
