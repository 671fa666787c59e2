// Package aws is the pool provider over an EC2 Auto Scaling group.
//
// A group launches by count and not by name. So Start raises the desired capacity to a level that
// covers every start that waits, and gives its name, as a tag, to the next instance that appears.
// A start that is repeated by a new leader finds its tag, or the level already raised.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/tasktier/tasktier/provider"
)

// requestTimeout ends one request that hangs, which is then tried again.
const requestTimeout = 30 * time.Second

// Config names the group. Credentials, and whatever is empty here, come from the SDK's usual sources.
type Config struct {
	Group, Region, Endpoint string
	// Pool tells this pool's tags from any other's.
	Pool string
	// Poll is how often the group is read while starts wait, and scales the wait after throttling.
	// The default is two seconds.
	Poll time.Duration
}

// Provider implements provider.Provider. A machine's ID is that of its instance.
type Provider struct {
	config  Config
	scaling *autoscaling.Client
	ec2     *ec2.Client

	// mu guards waiting, the starts that have no instance yet, oldest first.
	mu      sync.Mutex
	waiting []*start

	// turn is held from reading the group until it has been changed, and guards what follows.
	turn chan struct{}
	// polled is when the waiting starts were last seen to.
	polled time.Time
	// given has the names that this provider gave, by instance, since EC2 may be slow to show a tag.
	given map[string]string
	// unwanted has the instances that the last List found with no name and no start to claim them.
	unwanted map[string]bool
}

// start is one call of Start. Its outcome is set before done is closed.
type start struct {
	name string
	done chan struct{}
	id   string
	err  error
}

// New returns a provider. It calls nothing until it is used.
func New(ctx context.Context, c Config) (*Provider, error) {
	c.Poll = cmp.Or(c.Poll, 2*time.Second)
	client := awshttp.NewBuildableClient().WithTimeout(requestTimeout)
	sdk, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithHTTPClient(client), config.WithRetryer(func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) {
			// The SDK's quota of retries would turn a long spell of throttling into failed starts.
			o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 8, 5*c.Poll, ratelimit.None
		})
	}))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the AWS SDK's settings: %w", err)
	case sdk.Region == "":
		return nil, errors.New("no AWS region is known; set pool.aws.region")
	case c.Endpoint != "":
		sdk.BaseEndpoint = &c.Endpoint
	}
	return &Provider{
		config: c, scaling: autoscaling.NewFromConfig(sdk), ec2: ec2.NewFromConfig(sdk),
		turn: make(chan struct{}, 1), given: map[string]string{},
	}, nil
}

// inTurn runs f on a fresh reading of the group.
func (p *Provider) inTurn(ctx context.Context, f func(*group) error) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	g, err := p.read(ctx)
	if err != nil {
		return err
	}
	return f(g)
}

// Start implements provider.Provider. It returns once the group has launched an instance.
func (p *Provider) Start(ctx context.Context, name string) (provider.Machine, error) {
	s := &start{name: name, done: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, s)
	p.mu.Unlock()
	for {
		p.poll(ctx)
		select {
		case <-s.done:
			return provider.Machine{Name: name, ID: s.id}, s.err
		case <-ctx.Done():
			p.finish(s, "", ctx.Err())
			return provider.Machine{Name: name}, p.explain(ctx)
		case <-time.After(p.config.Poll / 4):
		}
	}
}

// finish gives a start its outcome, unless it has one.
func (p *Provider) finish(s *start, id string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiting, s); i >= 0 {
		p.waiting, s.id, s.err = slices.Delete(p.waiting, i, i+1), id, err
		close(s.done)
	}
}

func (p *Provider) waiters() []*start {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.waiting)
}

// poll sees to all the starts that wait, unless another has just done so.
func (p *Provider) poll(ctx context.Context) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	default:
		return
	}
	if time.Since(p.polled) < p.config.Poll {
		return
	}
	g, err := p.read(ctx)
	if err == nil {
		err = p.serve(ctx, g)
	}
	if p.polled = time.Now(); err != nil && ctx.Err() == nil {
		for _, s := range p.waiters() {
			p.finish(s, "", err)
		}
	}
}

// serve gives instances to the starts that wait, and has the group launch enough for the rest.
func (p *Provider) serve(ctx context.Context, g *group) error {
	var unserved []string
	for _, s := range p.waiters() {
		found := cmp.Or(g.find(func(i *instance) bool { return i.name == s.name }), g.find((*instance).spare))
		if found != nil && found.name == "" {
			if err := p.name(ctx, found, s.name); tooNew(err) {
				found.tooNew, found = true, nil
			} else if err != nil {
				return err
			}
		}
		switch {
		case found != nil:
			p.finish(s, found.id, nil)
		case slices.Contains(unserved, s.name):
		case g.warm:
			p.finish(s, "", fmt.Errorf("the group %s has a warm pool, whose instances boot before they are asked for and may lack this pool's tag; delete the warm pool, and use pool.min", p.config.Group))
		case g.settled()+len(unserved) >= g.most:
			p.finish(s, "", fmt.Errorf("the group %s is at its maximum size of %d; raise that, or lower pool.max", p.config.Group, g.most))
		default:
			unserved = append(unserved, s.name)
		}
	}
	if level := g.settled() + len(unserved); len(unserved) > 0 && (level > g.desired || g.launchName == "") {
		if err := p.prepare(ctx, g, unserved[0]); err != nil {
			return err
		}
		return p.setDesired(ctx, max(level, g.desired))
	}
	return nil
}

// Stop implements provider.Provider. It terminates no instance that lacks this pool's tag for the name.
func (p *Provider) Stop(ctx context.Context, m provider.Machine) error {
	return p.inTurn(ctx, func(g *group) error {
		if found := g.find(func(i *instance) bool { return m.Name != "" && i.name == m.Name }); found != nil {
			return p.terminate(ctx, g, found)
		}
		// A start that failed may have left the group trying to launch.
		level := max(len(g.instances), g.settled()+len(p.waiters()), g.least)
		if level >= g.desired {
			return nil
		}
		if err := p.protect(ctx, g); err != nil {
			return err
		}
		return p.setDesired(ctx, level)
	})
}

// List implements provider.Provider. It leaves out what the group has found unhealthy, so that the
// pool stops that if its node is silent too.
func (p *Provider) List(ctx context.Context) (machines []provider.Machine, _ error) {
	err := p.inTurn(ctx, func(g *group) error {
		unwanted, nobodyWaits := map[string]bool{}, len(p.waiters()) == 0
		for _, i := range g.instances {
			late := i.spare() && nobodyWaits
			if unwanted[i.id] = late; late && p.unwanted[i.id] {
				// It came after its start was given up. With a name that begins like one of the
				// pool's, the pool knows it for its own, and gives it back.
				if err := p.name(ctx, i, i.launchName+"-"+i.id); err != nil && !tooNew(err) {
					return err
				}
			}
			if i.name != "" && (i.healthy || late) {
				machines = append(machines, provider.Machine{Name: i.name, ID: i.id})
			}
		}
		if p.unwanted = unwanted; len(machines) == 0 {
			return nil
		}
		return p.protect(ctx, g)
	})
	return machines, err
}
