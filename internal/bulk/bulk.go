// Package bulk copies large streams, in fewer system calls than io.Copy makes with its 32 KiB.
package bulk

import (
	"io"
	"sync"
)

const bufferBytes = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// Copy is io.Copy through a large buffer. It calls only Read and Write, so it can serve as a WriteTo method.
func Copy(to io.Writer, from io.Reader) (int64, error) {
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}
