package config

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/tasktier/tasktier/tier"
)

// Containers is how a node runs tasks that have an image.
type Containers struct {
	// Runtime is empty to run them on the host.
	Runtime            string
	Mounts             []Mount
	RegistryAuth       string
	InsecureRegistries []string
}

// Mount is a host path that every container sees.
type Mount struct {
	Path     string
	ReadOnly bool
}

var (
	mount = format[Mount]{
		show: func(m Mount) string {
			if m.ReadOnly {
				return m.Path + ":ro"
			}
			return m.Path
		},
		parse: func(s string) (Mount, error) {
			path, readOnly := strings.CutSuffix(s, ":ro")
			if path = filepath.Clean(path); !filepath.IsAbs(path) || path == "/" || strings.Contains(path, ":") {
				return Mount{}, fmt.Errorf("%q is not PATH or PATH:ro, where PATH is absolute and below /; a container sees it at the same path", s)
			}
			return Mount{Path: path, ReadOnly: readOnly}, nil
		},
	}

	registryHost = checked(func(s string) (string, error) {
		if u, err := url.Parse("//" + s); err != nil || u.Host != s || u.Hostname() == "" {
			return "", fmt.Errorf("%q is not HOST or HOST:PORT, such as registry.example:5000", s)
		}
		return s, nil
	})
)

// checkContainers only warns of a path that is missing, since a shared disk may be mounted after the daemon starts.
func (s *Settings) checkContainers() error {
	c := &s.Node.Containers
	if c.Runtime != "" && s.Tier.Kind != tier.Node {
		return s.fault("node.runtime", "is only for tier.kind=node; remove this")
	}
	for _, m := range c.Mounts {
		if _, err := os.Stat(m.Path); err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("node.mounts: no container can start until this is mended: %v", err))
		}
	}
	if _, err := os.Stat(c.RegistryAuth); c.RegistryAuth != "" && err != nil {
		s.Warnings = append(s.Warnings, fmt.Sprintf("node.registry_auth: no image can be pulled until this is mended: %v", err))
	}
	if c.Runtime == "" && (len(c.Mounts) > 0 || c.RegistryAuth != "" || len(c.InsecureRegistries) > 0) {
		s.Warnings = append(s.Warnings, "node.runtime is not set, so tasks with an image run on the host, and the other settings for containers have no effect")
	}
	return nil
}
