package aws

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	ec2Version   = "2016-11-15"
	tagsPerPage  = 1000
	maxReplySize = 16 << 20
)

// tagClient makes the only two calls to EC2 itself, with the SDK's credentials, signer and retries.
// The SDK's own EC2 client has many hundreds, which every build would have to compile.
type tagClient struct {
	sdk      aws.Config
	endpoint string
	signer   *v4.Signer
}

// tagOn is a tag's key on one instance.
type tagOn struct{ instance, key string }

func newTagClient(ctx context.Context, sdk aws.Config) (*tagClient, error) {
	t := &tagClient{sdk: sdk, endpoint: aws.ToString(sdk.BaseEndpoint), signer: v4.NewSigner()}
	if t.endpoint != "" {
		return t, nil
	}
	// In every partition the two services differ only in the first word of their host.
	sibling, err := autoscaling.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, autoscaling.EndpointParameters{Region: &sdk.Region})
	if err != nil {
		return nil, fmt.Errorf("pool.aws.region: %w", err)
	}
	_, domain, _ := strings.Cut(sibling.URI.Host, ".")
	t.endpoint = "https://ec2." + domain
	return t, nil
}

// describe returns the values that any instance has for these keys.
func (t *tagClient) describe(ctx context.Context, keys ...string) (map[tagOn]string, error) {
	form := url.Values{
		"MaxResults":    {strconv.Itoa(tagsPerPage)},
		"Filter.1.Name": {"resource-type"}, "Filter.1.Value.1": {"instance"}, "Filter.2.Name": {"key"},
	}
	for i, key := range keys {
		form.Set("Filter.2.Value."+strconv.Itoa(i+1), key)
	}
	values := map[tagOn]string{}
	for {
		var page struct {
			Tags []struct {
				Instance string `xml:"resourceId"`
				Key      string `xml:"key"`
				Value    string `xml:"value"`
			} `xml:"tagSet>item"`
			Next string `xml:"nextToken"`
		}
		reply, err := t.call(ctx, "DescribeTags", form)
		if err != nil {
			return nil, err
		}
		if err := xml.Unmarshal(reply, &page); err != nil {
			return nil, fmt.Errorf("EC2 DescribeTags: %w", err)
		}
		for _, tag := range page.Tags {
			values[tagOn{tag.Instance, tag.Key}] = tag.Value
		}
		if page.Next == "" {
			return values, nil
		}
		form.Set("NextToken", page.Next)
	}
}

func (t *tagClient) create(ctx context.Context, tag tagOn, value string) error {
	_, err := t.call(ctx, "CreateTags", url.Values{"ResourceId.1": {tag.instance}, "Tag.1.Key": {tag.key}, "Tag.1.Value": {value}})
	return err
}

func (t *tagClient) call(ctx context.Context, action string, form url.Values) ([]byte, error) {
	form.Set("Action", action)
	form.Set("Version", ec2Version)
	retryer := t.sdk.Retryer()
	for attempt := 1; ; attempt++ {
		reply, err := t.send(ctx, form.Encode())
		if err == nil {
			return reply, nil
		}
		delay, noDelay := retryer.RetryDelay(attempt, err)
		if noDelay == nil && attempt < retryer.MaxAttempts() && retryer.IsErrorRetryable(err) {
			select {
			case <-time.After(delay):
				continue
			case <-ctx.Done():
			}
		}
		return nil, fmt.Errorf("EC2 %s: %w", action, err)
	}
}

// send returns errors of the types by which the SDK tells what may be tried again.
func (t *tagClient) send(ctx context.Context, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	credentials, err := t.sdk.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(body))
	if err := t.signer.SignHTTP(ctx, credentials, request, hex.EncodeToString(sum[:]), "ec2", t.sdk.Region, time.Now()); err != nil {
		return nil, err
	}
	response, err := t.sdk.HTTPClient.Do(request)
	if err != nil {
		return nil, &smithyhttp.RequestSendError{Err: err}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize))
	if err != nil {
		return nil, &smithyhttp.RequestSendError{Err: err}
	}
	if response.StatusCode == http.StatusOK {
		return reply, nil
	}
	var fault struct {
		Code    string `xml:"Errors>Error>Code"`
		Message string `xml:"Errors>Error>Message"`
	}
	_ = xml.Unmarshal(reply, &fault) // A reply that is not EC2's own still has its status.
	return nil, &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: &smithy.GenericAPIError{Code: fault.Code, Message: fault.Message}}
}
