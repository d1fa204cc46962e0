package local

import (
	"errors"
	"io"
	"net"
	"os"
)

func fileOf(fd int) *os.File { return os.NewFile(uintptr(fd), "socket") }

// listenerOf takes over a listening socket. Its new descriptor is not inherited by commands.
func listenerOf(fd int) (net.Listener, error) {
	file := fileOf(fd)
	defer closeAll(file)
	return net.FileListener(file)
}

// controlOf does the same for an end of the control connection.
func controlOf(fd int) (*net.UnixConn, error) {
	file := fileOf(fd)
	defer closeAll(file)
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	control, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.New("the control connection is not a Unix socket")
	}
	return control, nil
}

// closeAll is for descriptors with nothing to flush.
func closeAll(closers ...io.Closer) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}
