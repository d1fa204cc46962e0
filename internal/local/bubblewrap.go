package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
)

const (
	guestUser = "user"
	guestID   = 1000
	guestHome = "/home/user"
	// nobodyID is who a root server's sandboxes are on the host. Were they root there, even with no
	// capabilities, they would own the host's devices and could read /etc/shadow.
	nobodyID = 65534
)

// hostDirs are what a sandbox sees of the host, read-only: programs and their configuration.
var hostDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/nix/store"}

// ownDirs are in each sandbox's writable tree from the start, parents first.
var ownDirs = []string{"/", "/home", guestHome, "/tmp", "/var", "/var/tmp", "/run", "/workspace"}

// accounts replace the host's files of these names in /etc.
var accounts = map[string]string{
	"passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
	"group":  "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n",
}

// prepareTree creates a sandbox's directory: its root, and beside that what it must not change.
func prepareTree(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for _, own := range ownDirs {
		path := filepath.Join(dir, "root", own)
		if err := os.Mkdir(path, 0o755); err != nil {
			return err
		}
		if err := handOver(path); err != nil {
			return err
		}
	}
	for name, content := range accounts {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
		if err := handOver(path); err != nil {
			return err
		}
	}
	return nil
}

// handOver makes path the sandbox user's.
func handOver(path string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return os.Chown(path, nobodyID, nobodyID)
}

// bubblewrap returns the command that runs the guest in the tree at dir.
func bubblewrap(program, dir, id string, isolated bool) *exec.Cmd {
	args := []string{"--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", id, "--chdir", "/"}
	if isolated {
		args = append(args, "--unshare-net")
	}
	// A session of its own keeps the server's terminal, and its Ctrl-C, away from the sandbox.
	attributes := &syscall.SysProcAttr{Setsid: true}
	if os.Getuid() == 0 {
		// bubblewrap maps only its own ID. With two, it mounts as root and the guest then gives root up.
		ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}, {ContainerID: guestID, HostID: nobodyID, Size: 1}}
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings, attributes.GidMappings, attributes.GidMappingsEnableSetgroups = ids, ids, true
	} else {
		args = append(args, "--unshare-user", "--uid", strconv.Itoa(guestID), "--gid", strconv.Itoa(guestID))
	}
	args = append(args, mounts(dir)...)
	args = append(args, fmt.Sprintf("/proc/self/fd/%d", programFD), guestArgument)

	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.SysProcAttr = attributes
	// Nothing of the server's environment goes in. A race-built guest would linger for a second at exit.
	cmd.Env = []string{"GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func mounts(dir string) []string {
	args := []string{"--bind", filepath.Join(dir, "root"), "/"}
	for _, path := range hostDirs {
		if target, err := os.Readlink(path); err == nil {
			args = append(args, "--symlink", target, path)
		} else {
			args = append(args, "--ro-bind-try", path, path)
		}
	}
	// With systemd-resolved this file is a link that leads out of /etc.
	if target, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && filepath.Dir(target) != "/etc" {
		args = append(args, "--ro-bind", target, target)
	}
	for name := range accounts {
		args = append(args, "--ro-bind", filepath.Join(dir, name), "/etc/"+name)
	}
	return append(args, "--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm")
}
