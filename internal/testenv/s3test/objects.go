package s3test

import (
	"context"
	"io"

	"github.com/minio/minio-go/v7"
)

// Keys lists the objects under a prefix, in order.
func (s *Server) Keys(bucket, prefix string) []string {
	s.t.Helper()
	var keys []string
	for object := range s.Client.ListObjectsIter(context.Background(), bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			s.t.Fatalf("list %s/%s: %v", bucket, prefix, object.Err)
		}
		keys = append(keys, object.Key)
	}
	return keys
}

// Get returns an object's content.
func (s *Server) Get(bucket, key string) []byte {
	s.t.Helper()
	var content []byte
	object, err := s.Client.GetObject(context.Background(), bucket, key, minio.GetObjectOptions{})
	if err == nil {
		defer object.Close()
		content, err = io.ReadAll(object)
	}
	if err != nil {
		s.t.Fatalf("get %s/%s: %v", bucket, key, err)
	}
	return content
}

// Secret answers for any name with SecretData, so that a Server can stand for a tenant's Secrets.
func (s *Server) Secret(context.Context, string) (map[string][]byte, error) {
	return s.SecretData(), nil
}
