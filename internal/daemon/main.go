package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/tasktier/tasktier/internal/config"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/internal/version"
)

// The exit codes.
const (
	exitFailed     = 1
	exitBadSetting = 2
)

type commandLine struct {
	program               string
	sources               config.Sources
	check, version        bool
	restore               string
	recover, recoverAsNew bool
}

var usages = map[config.Daemon]string{
	config.Coordinator: `A coordinator keeps tasks, jobs and services, and offers them to tiers.

  coordinator --config coordinator.properties
  coordinator --set data.dir=/var/lib/tasktier/coordinator \
      --set tiers.main.urls=http://127.0.0.1:7701 --set tiers.main.token_file=tree.token
`,
	config.TierMaster: `A tier master finds room for tasks: as a node on this machine, as a branch among
its children, or on a cluster manager.

  tiermaster --config node.properties
  tiermaster --set data.dir=/var/lib/tasktier/node --set node.cpu=4
`,
}

const usageEnd = `
A setting comes from --set, or else the environment (TASKTIER_HTTP_ADDRESS for
http.address), or else the file. SIGTERM stops the daemon and leaves tasks running.
SIGHUP reloads routes, tiers, tokens and certificates.

Flags:
`

func parseCommandLine(which config.Daemon, args []string) (*commandLine, error) {
	c := &commandLine{program: "tiermaster", sources: config.Sources{Environ: os.Environ()}}
	if which == config.Coordinator {
		c.program = "coordinator"
	}
	flags := pflag.NewFlagSet(c.program, pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetOutput(io.Discard)
	flags.StringVar(&c.sources.File, "config", "", "read settings from this properties `FILE`")
	flags.StringArrayVar(&c.sources.Sets, "set", nil, "give one setting, as `key=value`; may be repeated")
	flags.BoolVar(&c.check, "check", false, "check the settings, print them without secrets, and exit")
	flags.BoolVar(&c.version, "version", false, "print the version and exit")
	flags.StringVar(&c.restore, "restore", "", "fill an empty data.dir from this backup `FILE`, and exit")
	flags.BoolVar(&c.recover, "recover", false, "after a lost quorum, make this stopped replica the only one, and exit")
	flags.BoolVar(&c.recoverAsNew, "recover-as-new", false, "as --recover, for a replica that its peers found to be behind")
	err := flags.Parse(args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print(usages[which], usageEnd, flags.FlagUsages())
	case err == nil && flags.NArg() > 0:
		// It is not quoted: it may be a token that a stray space has parted from its key.
		err = errors.New("there is an argument that belongs to no flag; use --config FILE or --set key=value")
	case err == nil && c.recover && c.recoverAsNew, err == nil && c.restore != "" && (c.recover || c.recoverAsNew):
		err = errors.New("give only one of --restore, --recover and --recover-as-new")
	}
	return c, err
}

// Main is the whole of a daemon's main function, and returns its exit code. It fills in the
// options' Log and Ready.
func Main(which config.Daemon, args []string, options Options) int {
	// A crash then ends by SIGABRT. Go would exit with exitBadSetting, which is never restarted.
	debug.SetTraceback("crash")
	// From the first moment, since SIGHUP would otherwise end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	// A log reader that goes away must not take the daemon with it. Ignoring the signal instead
	// would pass that on to every task.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	c, err := parseCommandLine(which, args)
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return 0
	case err != nil:
		return c.exit(exitBadSetting, fmt.Errorf("%w; see --help", err))
	case c.version:
		fmt.Println(c.program, version.Version)
		return 0
	}
	settings, err := load(which, c.sources)
	switch {
	case err != nil:
		return c.exit(exitBadSetting, err)
	case c.check:
		for _, warning := range settings.Warnings {
			fmt.Fprintf(os.Stderr, "%s: warning: %s\n", c.program, warning)
		}
		fmt.Print(settings.Effective())
		return 0
	case c.restore != "" || c.recover || c.recoverAsNew:
		return c.exit(exitFailed, c.mend(settings))
	}
	return c.exit(exitFailed, serve(settings, options, hangups, func() (*config.Settings, error) { return load(which, c.sources) }))
}

// load also tries the certificates, so that --check finds what would stop a start.
func load(which config.Daemon, sources config.Sources) (*config.Settings, error) {
	settings, err := config.Load(which, sources)
	if err != nil {
		return nil, err
	}
	return settings, auth.CheckTLS(tlsFiles(settings))
}

func (c *commandLine) exit(code int, err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", c.program, err)
	return code
}

func serve(settings *config.Settings, options Options, hangups <-chan os.Signal, load func() (*config.Settings, error)) error {
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	manager, announced := newServiceManager(), make(chan struct{})
	context.AfterFunc(ctx, func() {
		release() // A second signal ends the process at once.
		manager.stopping()
		close(announced)
	})
	defer func() {
		release()
		<-announced // Else the process may be gone before it has said so.
	}()

	level := new(slog.LevelVar)
	level.Set(settings.Log.Level)
	options.Log = newLogger(settings, level)
	options.Ready = func(d *Daemon) {
		manager.ready("")
		go func() {
			for range hangups {
				manager.reloading()
				fresh, err := load()
				if err == nil {
					err = d.Reload(fresh)
				}
				if err != nil {
					options.Log.Error("the reload failed, and the old settings stay in force", "error", err)
					manager.ready("The last reload failed; see the log")
					continue
				}
				options.Log.Info("reloaded")
				level.Set(fresh.Log.Level)
				manager.ready("")
			}
		}()
	}
	return Run(ctx, settings, options)
}

func newLogger(settings *config.Settings, level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if settings.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
