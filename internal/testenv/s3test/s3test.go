// Package s3test gives a test a real S3 server: SeaweedFS on loopback, which ends with the test.
package s3test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

const (
	startTimeout = 2 * time.Minute
	identities   = `{"identities":[{"name":"test","actions":["Admin","Read","Write","List","Tagging"],
		"credentials":[{"accessKey":%q,"secretKey":%q}]}]}`
)

var portFlags = []string{
	"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
}

// T is the part of testing.TB and of GinkgoTB() that is used here.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Server is a running S3 server that refuses anonymous requests.
type Server struct {
	// Endpoint is http://127.0.0.1:<port>.
	Endpoint             string
	AccessKey, SecretKey string
	Client               *minio.Client

	t       T
	buckets atomic.Int32
}

// Start starts a server, which takes seconds: share one in a suite. weed must be on PATH.
func Start(t T) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "s3test")
	if err != nil {
		t.Fatalf("start SeaweedFS: %v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Server{AccessKey: "test-access-key", SecretKey: "test-secret-key", t: t}
	if err := s.start(dir); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "log"))
		t.Fatalf("start SeaweedFS: %v\n%s", err, log[max(0, len(log)-4096):])
	}
	return s
}

// NewBucket creates an empty bucket and returns its name.
func (s *Server) NewBucket() string {
	s.t.Helper()
	name := fmt.Sprintf("bucket-%d", s.buckets.Add(1))
	if err := s.Client.MakeBucket(context.Background(), name, minio.MakeBucketOptions{}); err != nil {
		s.t.Fatalf("create a bucket: %v", err)
	}
	return name
}

// Put stores an object and returns its version ID.
func (s *Server) Put(bucket, key string, content []byte) string {
	s.t.Helper()
	info, err := s.put(bucket, key, content)
	if err != nil {
		s.t.Fatalf("put %s/%s: %v", bucket, key, err)
	}
	return info.VersionID
}

// Spec names a bucket of this server, with the credentials in the Secret of that name.
func (s *Server) Spec(bucket, secret string) v1alpha1.S3Bucket {
	return v1alpha1.S3Bucket{Endpoint: s.Endpoint, Bucket: bucket, SecretRef: &v1alpha1.Reference{Name: secret}}
}

// SecretData is the data of a Secret that grants access.
func (s *Server) SecretData() map[string][]byte {
	return map[string][]byte{"AWS_ACCESS_KEY_ID": []byte(s.AccessKey), "AWS_SECRET_ACCESS_KEY": []byte(s.SecretKey)}
}

func (s *Server) put(bucket, key string, content []byte) (minio.UploadInfo, error) {
	return s.Client.PutObject(context.Background(), bucket, key, bytes.NewReader(content), int64(len(content)),
		minio.PutObjectOptions{DisableContentSha256: true})
}

func (s *Server) start(dir string) error {
	config := filepath.Join(dir, "s3.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, identities, s.AccessKey, s.SecretKey), 0o600); err != nil {
		return err
	}
	// Each bucket takes volumes of its own, so there must be many, and small.
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=2000", "-volume.minFreeSpace=0", "-filer", "-s3", "-s3.config=" + config,
		"-s3.port.iceberg=0", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"), "-s3.localSocket=" + filepath.Join(dir, "s3.sock"),
	}
	ports := freePorts(len(portFlags))
	for i, flag := range portFlags {
		args = append(args, "-"+flag+"="+ports[i])
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("weed", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = []string{"HOME=" + dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		for _, port := range ports {
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	})
	return s.await("127.0.0.1:" + ports[0])
}

// await returns once an object can be stored, which is well after the port opens.
func (s *Server) await(address string) (err error) {
	s.Endpoint = "http://" + address
	s.Client, err = minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Region: "us-east-1", MaxRetries: 1,
	})
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		_ = s.Client.MakeBucket(context.Background(), "probe", minio.MakeBucketOptions{})
		if _, err = s.put("probe", "probe", make([]byte, 4096)); err == nil {
			break
		}
	}
	return err
}

// freePorts picks below the kernel's ephemeral range, where no other test's connection can take one meanwhile.
func freePorts(count int) []string {
	var ports []string
	for len(ports) < count {
		port := strconv.Itoa(12000 + rand.IntN(18000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			defer listener.Close()
			ports = append(ports, port)
		}
	}
	return ports
}
