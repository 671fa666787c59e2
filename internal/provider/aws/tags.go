package aws

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

const tagsPerPage = 1000

// tagOn is a tag's key on one instance.
type tagOn struct{ instance, key string }

// readTags returns the values that any instance has for these keys.
func (p *Provider) readTags(ctx context.Context, keys ...string) (map[tagOn]string, error) {
	pages := ec2.NewDescribeTagsPaginator(p.ec2, &ec2.DescribeTagsInput{
		MaxResults: new(int32(tagsPerPage)),
		Filters:    []types.Filter{{Name: new("resource-type"), Values: []string{"instance"}}, {Name: new("key"), Values: keys}},
	})
	values := map[tagOn]string{}
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, tag := range page.Tags {
			values[tagOn{aws.ToString(tag.ResourceId), aws.ToString(tag.Key)}] = aws.ToString(tag.Value)
		}
	}
	return values, nil
}

func (p *Provider) writeTag(ctx context.Context, tag tagOn, value string) error {
	_, err := p.ec2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{tag.instance}, Tags: []types.Tag{{Key: &tag.key, Value: &value}}})
	return err
}

// apiError is an error that AWS has given a code.
type apiError interface {
	error
	ErrorCode() string
}

// tooNew reports whether EC2, which is eventually consistent, has not heard of an instance yet.
func tooNew(err error) bool {
	e, is := errors.AsType[apiError](err)
	return is && e.ErrorCode() == "InvalidInstanceID.NotFound"
}
