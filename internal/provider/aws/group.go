package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// maxProtected is how many instances one SetInstanceProtection takes.
const maxProtected = 50

// suspended are the group's processes that would end or launch instances behind the pool's back.
var suspended = []string{"AZRebalance", "ReplaceUnhealthy"}

// group is one reading of the Auto Scaling group.
type group struct {
	least, desired, most int
	// instances has those that count toward desired.
	instances []*instance
	// launchName is the value of the tag that the group gives to what it launches for this pool.
	launchName string
	// guarded is whether it protects new instances and has suspended what it should.
	guarded bool
	// warm is whether it has a warm pool.
	warm bool
}

type instance struct {
	id string
	// An instance with a launchName was launched for this pool. One with a name is that machine.
	launchName, name              string
	healthy, protected, inService bool
	pending                       bool
	// tooNew means that EC2 does not know of it yet, so that it takes no tag.
	tooNew bool
}

// spare reports whether the instance is this pool's, and no start has claimed it.
func (i *instance) spare() bool { return i.launchName != "" && i.name == "" && !i.tooNew }

func (g *group) find(match func(*instance) bool) *instance {
	if at := slices.IndexFunc(g.instances, match); at >= 0 {
		return g.instances[at]
	}
	return nil
}

// settled counts the instances that no start will claim. One that is pending and has no tag yet may
// be about to show it.
func (g *group) settled() (n int) {
	for _, i := range g.instances {
		if i.name != "" || (i.launchName == "" && !i.pending) {
			n++
		}
	}
	return n
}

func (p *Provider) launchKey() string { return "tasktier:" + p.config.Pool + ":launch" }
func (p *Provider) nameKey() string   { return "tasktier:" + p.config.Pool + ":machine" }

func (p *Provider) describe(ctx context.Context) (types.AutoScalingGroup, error) {
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(p.scaling, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{p.config.Group}})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return types.AutoScalingGroup{}, err
		}
		if len(page.AutoScalingGroups) > 0 {
			return page.AutoScalingGroups[0], nil
		}
	}
	return types.AutoScalingGroup{}, fmt.Errorf("there is no Auto Scaling group %s in %s; check pool.aws.group and pool.aws.region", p.config.Group, p.scaling.Options().Region)
}

func (p *Provider) read(ctx context.Context) (*group, error) {
	found, err := p.describe(ctx)
	if err != nil {
		return nil, err
	}
	tags, err := p.readTags(ctx, p.launchKey(), p.nameKey())
	if err != nil {
		return nil, err
	}
	g := &group{
		least: int(aws.ToInt32(found.MinSize)), desired: int(aws.ToInt32(found.DesiredCapacity)), most: int(aws.ToInt32(found.MaxSize)),
		guarded: aws.ToBool(found.NewInstancesProtectedFromScaleIn), warm: found.WarmPoolConfiguration != nil,
	}
	for _, name := range suspended {
		g.guarded = g.guarded && slices.ContainsFunc(found.SuspendedProcesses, func(s types.SuspendedProcess) bool { return aws.ToString(s.ProcessName) == name })
	}
	for _, tag := range found.Tags {
		if aws.ToString(tag.Key) == p.launchKey() {
			g.launchName = aws.ToString(tag.Value)
		}
	}
	for _, member := range found.Instances {
		id, state := aws.ToString(member.InstanceId), member.LifecycleState
		i := &instance{
			id: id, launchName: tags[tagOn{id, p.launchKey()}], name: tags[tagOn{id, p.nameKey()}],
			healthy: !strings.EqualFold(aws.ToString(member.HealthStatus), "Unhealthy"), protected: aws.ToBool(member.ProtectedFromScaleIn),
			inService: state == types.LifecycleStateInService, pending: strings.HasPrefix(string(state), string(types.LifecycleStatePending)),
		}
		if i.name == "" {
			i.name = p.given[id]
		}
		if i.inService || i.pending {
			g.instances = append(g.instances, i)
		}
	}
	maps.DeleteFunc(p.given, func(id, _ string) bool { return tags[tagOn{id, p.nameKey()}] != "" })
	return g, nil
}

func (p *Provider) name(ctx context.Context, i *instance, name string) error {
	if err := p.writeTag(ctx, tagOn{i.id, p.nameKey()}, name); err != nil {
		return err
	}
	i.name, p.given[i.id] = name, name
	return nil
}

// prepare has the group mark what it launches from now on, and leave that alone.
func (p *Provider) prepare(ctx context.Context, g *group, name string) error {
	_, err := p.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []types.Tag{{
		ResourceId: &p.config.Group, ResourceType: new("auto-scaling-group"), Key: new(p.launchKey()), Value: &name, PropagateAtLaunch: new(true),
	}}})
	if err != nil || g.guarded {
		return err
	}
	if _, err := p.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &p.config.Group, ScalingProcesses: suspended}); err != nil {
		return err
	}
	_, err = p.scaling.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &p.config.Group, NewInstancesProtectedFromScaleIn: new(true)})
	return err
}

// protect keeps every instance from scale-in. An idle one may be given a task at any moment, and a
// stranger must not go because this pool lowered the desired capacity.
func (p *Provider) protect(ctx context.Context, g *group) error {
	var exposed []string
	for _, i := range g.instances {
		if i.inService && !i.protected {
			exposed = append(exposed, i.id)
		}
	}
	for ids := range slices.Chunk(exposed, maxProtected) {
		input := &autoscaling.SetInstanceProtectionInput{AutoScalingGroupName: &p.config.Group, InstanceIds: ids, ProtectedFromScaleIn: new(true)}
		if _, err := p.scaling.SetInstanceProtection(ctx, input); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) setDesired(ctx context.Context, level int) error {
	_, err := p.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &p.config.Group, DesiredCapacity: new(int32(level))})
	return err
}

func (p *Provider) terminate(ctx context.Context, g *group, i *instance) error {
	// Someone may have lowered the desired capacity already, and the instance stayed for its protection.
	lower := g.desired >= len(g.instances)
	if lower && g.desired <= g.least {
		return fmt.Errorf("the group %s is at its minimum size of %d, and would launch another instance; set that to 0, and use pool.min", p.config.Group, g.least)
	}
	_, err := p.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &i.id, ShouldDecrementDesiredCapacity: &lower,
	})
	return err
}

// explain says why a start has run out of time, in the group's own words if it has any.
func (p *Provider) explain(ctx context.Context) error {
	cause := ctx.Err()
	if !errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	last, err := p.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &p.config.Group, MaxRecords: new(int32(1))})
	if err == nil && len(last.Activities) > 0 && last.Activities[0].StatusMessage != nil {
		return fmt.Errorf("the group %s launched no instance (%s): %w", p.config.Group, *last.Activities[0].StatusMessage, cause)
	}
	return fmt.Errorf("the group %s launched no instance: %w", p.config.Group, cause)
}
