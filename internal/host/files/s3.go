package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const (
	// defaultPartBytes allows objects of 2.5 TiB, since S3 takes 10,000 parts.
	defaultPartBytes = 256 << 20
	// answerLimit is how long S3 may take to begin a reply, and callLimit to finish a call that is no download.
	answerLimit = time.Minute
	callLimit   = 30 * time.Minute
)

// S3Config says how to reach a bucket. Credentials, and whatever is empty here, come from the SDK's usual sources.
type S3Config struct {
	Endpoint, Region string
	// Spool is a directory for the part that is being sent, which the SDK must be able to read twice.
	Spool string
	// PartBytes is the size of the parts in which a large object is sent.
	PartBytes int64
}

// bucket is a Store in S3.
type bucket struct {
	S3Config
	client       *s3.Client
	name, prefix string
}

func openBucket(ctx context.Context, name, prefix string, c S3Config) (*bucket, error) {
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.ResponseHeaderTimeout = answerLimit })
	sdk, err := config.LoadDefaultConfig(ctx, config.WithRegion(c.Region), config.WithHTTPClient(transport))
	if err != nil {
		return nil, err
	}
	c.PartBytes = cmp.Or(c.PartBytes, defaultPartBytes)
	return &bucket{S3Config: c, name: name, prefix: prefix, client: s3.NewFromConfig(sdk, func(o *s3.Options) {
		if c.Endpoint != "" {
			o.BaseEndpoint = &c.Endpoint
		}
		// A server other than Amazon's seldom has a host name for each bucket.
		o.Region, o.UsePathStyle = cmp.Or(o.Region, "us-east-1"), o.BaseEndpoint != nil
		// Files are checked against their digests, and not every server knows the SDK's own checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})}, nil
}

func (b *bucket) key(name string) *string { return new(path.Join(b.prefix, name)) }

func missing(err error) error {
	_, noKey := errors.AsType[*types.NoSuchKey](err)
	if _, notFound := errors.AsType[*types.NotFound](err); noKey || notFound {
		return fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return err
}

// spool reads the next part into file.
func (b *bucket) spool(file *os.File, from io.Reader) (*io.SectionReader, error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	n, err := Write(file, io.LimitReader(from, b.PartBytes))
	return io.NewSectionReader(file, 0, n), err
}

func (b *bucket) Put(ctx context.Context, name string, from io.Reader) error {
	file, err := os.CreateTemp(b.Spool, "spool")
	if err != nil {
		return err
	}
	defer file.Close()
	_ = os.Remove(file.Name()) // So a crash leaves nothing.
	part, err := b.spool(file, from)
	switch {
	case err != nil:
		return err
	case part.Size() == b.PartBytes:
		return b.putParts(ctx, name, part, func() (*io.SectionReader, error) { return b.spool(file, from) })
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, err = b.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: b.key(name), Body: part})
	return err
}

func (b *bucket) putParts(ctx context.Context, name string, part *io.SectionReader, next func() (*io.SectionReader, error)) error {
	upload, err := b.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &b.name, Key: b.key(name)})
	if err != nil {
		return err
	}
	var sent types.CompletedMultipartUpload
	for err == nil && part.Size() > 0 {
		number := new(int32(len(sent.Parts) + 1))
		limited, cancel := context.WithTimeout(ctx, callLimit)
		var reply *s3.UploadPartOutput
		reply, err = b.client.UploadPart(limited, &s3.UploadPartInput{Bucket: &b.name, Key: b.key(name), UploadId: upload.UploadId, PartNumber: number, Body: part})
		if cancel(); err == nil {
			sent.Parts = append(sent.Parts, types.CompletedPart{ETag: reply.ETag, PartNumber: number})
			part, err = next()
		}
	}
	if err == nil {
		_, err = b.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{Bucket: &b.name, Key: b.key(name), UploadId: upload.UploadId, MultipartUpload: &sent})
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// What this cannot remove is for the bucket's lifecycle rule.
		_, _ = b.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.name, Key: b.key(name), UploadId: upload.UploadId})
	}
	return err
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	reply, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(name)})
	if err != nil {
		cancel()
		return nil, missing(err)
	}
	return download{reply.Body, cancel}, nil
}

// download gives up on a server that stops in the middle of an object.
type download struct {
	body   io.ReadCloser
	cancel func()
}

func (d download) Read(p []byte) (int, error) {
	defer time.AfterFunc(answerLimit, d.cancel).Stop()
	return d.body.Read(p)
}

func (d download) Close() error {
	defer d.cancel()
	return d.body.Close()
}

func (b *bucket) Size(ctx context.Context, name string) (int64, error) {
	reply, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.key(name)})
	if err != nil {
		return 0, missing(err)
	}
	return aws.ToInt64(reply.ContentLength), nil
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name)})
	return err
}

func (b *bucket) List(ctx context.Context, folder string, visit func([]Object) error) error {
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(*b.key(folder) + "/")})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		objects := make([]Object, len(page.Contents))
		for i, object := range page.Contents {
			objects[i] = Object{path.Base(aws.ToString(object.Key)), aws.ToTime(object.LastModified)}
		}
		if err := visit(objects); err != nil {
			return err
		}
	}
	return nil
}
