package daemon

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tasktier/tasktier/internal/provider/aws"
	"github.com/tasktier/tasktier/internal/provider/nodespec"
	"github.com/tasktier/tasktier/internal/provider/process"
	"github.com/tasktier/tasktier/provider"
)

// newProvider returns the provider of a branch's pool.provider, or nil if it has none.
func newProvider(d *Daemon) (provider.Provider, error) {
	switch name := d.settings.Pool.Provider; name {
	case "":
		return nil, nil
	case "aws":
		own := d.settings.AWSPool()
		return aws.New(d.ctx, aws.Config{Group: own.Group, Region: own.Region, Endpoint: own.Endpoint, Pool: d.nodeSpec().Pool})
	case "process":
		return newProcessProvider(d)
	case "command", "kubernetes", "slurm", "yarn", "mesos":
		return d.borrowedProvider(name, d.nodeSpec())
	default:
		return nil, fmt.Errorf("pool.provider: this build has no provider %s", name)
	}
}

func (d *Daemon) nodeSpec() nodespec.Spec { return nodespec.New(d.settings, d.url, d.keys.Token) }

func newProcessProvider(d *Daemon) (_ provider.Provider, err error) {
	own := d.settings.ProcessPool()
	config := process.Config{Spec: d.nodeSpec(), Program: own.Program, Log: d.log}
	if config.Dir, err = filepath.Abs(own.Dir); err != nil {
		return nil, fmt.Errorf("pool.process.dir: %w", err)
	}
	if config.Program == "" {
		if config.Program, err = os.Executable(); err != nil {
			return nil, fmt.Errorf("this program cannot find itself; set pool.process.program: %w", err)
		}
	}
	// A node that others must reach needs a certificate, and the branch's is for this very host.
	if tls, extra := d.settings.TLS, config.Spec.Extra; tls.CertFile != "" && !config.Spec.Local() && extra["tls.cert_file"] == "" {
		extra["tls.cert_file"], extra["tls.key_file"] = tls.CertFile, tls.KeyFile
	}
	return process.New(config), nil
}
