package tree

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/shell"
)

// readScript is run by xargs, so one script may print several archives: not every tar can read names from a file.
//
//go:embed read.sh
var readScript string

const (
	// ReadMemory is what Read needs for its streams and tables.
	ReadMemory = 4 << 20

	// maxRunBytes bounds the names that one script is given, each with a margin for its place in a table.
	maxRunBytes, nameMargin = 1 << 20, 32
	blockBytes              = 512
	// maxPaddingBlocks is well above the zeros that end an archive.
	maxPaddingBlocks = 1 << 10
	// tarFailed is the highest exit code of a tar that has run to its end.
	tarFailed = 2
)

// ErrIncomplete means that tar failed although every entry arrived. That may be a read error, or only an empty file
// or a directory that vanished after it was sent, so it is worth another try.
var ErrIncomplete = errors.New("the sandbox's tar could not read all")

// Visit receives an entry. Names are absolute; the type is that of a file, a directory, a link, or a
// hard link to an earlier file. content must be used before it returns.
type Visit func(header *tar.Header, content io.Reader) error

// Read streams the entries, in order, as they are now. One that has vanished or is special is skipped;
// one that cannot be read is named in the result.
func Read(ctx context.Context, client *envd.Client, entries []Entry, limits Limits, visit Visit) (unreadable []string, err error) {
	positions, err := ReadSome(ctx, client, entries, limits, func(i int) bool { return entries[i].Kind != Special },
		func(_ int, header *tar.Header, content io.Reader) error { return visit(header, content) })
	for _, i := range positions {
		unreadable = append(unreadable, entries[i].Path)
	}
	return unreadable, err
}

// ReadSome is Read for the entries that are wanted. It tells entries by their position.
// A file that shrinks while it is read is filled up with zeros, as by GNU tar.
func ReadSome(ctx context.Context, client *envd.Client, entries []Entry, limits Limits, wanted func(i int) bool,
	visit func(i int, header *tar.Header, content io.Reader) error,
) (unreadable []int, err error) {
	tally := &Tally{Limits: limits}
	for next := 0; ; {
		r := reading{entries: entries, tally: tally, visit: visit, places: map[string]int{}}
		for size := 0; next < len(entries) && size < maxRunBytes; next++ {
			if wanted(next) {
				r.ask(next)
				size += len(entries[next].Path) + nameMargin
			}
		}
		if len(r.asked) == 0 {
			return unreadable, nil
		}
		if err := r.run(ctx, client); err != nil {
			return nil, err
		}
		missing, err := r.explainMissing(ctx, client)
		if err != nil {
			return nil, err
		}
		unreadable, next = append(unreadable, missing...), r.asked[r.done-1]+1
	}
}

// reading is one run of the script.
type reading struct {
	entries []Entry
	tally   *Tally
	visit   func(int, *tar.Header, io.Reader) error

	// asked has positions in entries, and places finds a path in asked. types has the tar type of each that has arrived.
	asked  []int
	places map[string]int
	types  []byte
	// done counts the names that the script has dealt with.
	done int
	// began is true once there was any output, and cut if that ended within the last file.
	began, cut bool
	// code is the exit code of the last tar.
	code int
}

func (r *reading) ask(i int) {
	r.places[r.entries[i].Path] = len(r.asked)
	r.asked, r.types = append(r.asked, i), append(r.types, 0)
}

func (r *reading) run(ctx context.Context, client *envd.Client) error {
	names := make([]string, len(r.asked))
	for place, i := range r.asked {
		names[place] = r.entries[i].Path[1:]
	}
	script := withNames(readScript, names)
	script.Output = r.archives
	result, err := script.Run(ctx, client)
	if err != nil {
		return err
	}
	var total int
	for line := range strings.Lines(string(result.Stderr)) {
		var count int
		if _, err := fmt.Sscanf(line, "batch %d %d", &count, &r.code); err == nil {
			total += max(count, 0)
		}
	}
	switch {
	case r.code > tarFailed || r.code != 0 && !r.began:
		return fmt.Errorf("the sandbox's tar ended with exit code %d", r.code)
	case total < max(r.done, 1) || total > len(names) || r.code == 0 && (result.ExitCode != 0 || total < len(names)):
		return &shell.ExitError{Code: result.ExitCode, Stderr: string(result.Stderr)}
	case !r.cut:
		r.done = total
	}
	return nil
}

// explainMissing returns the entries that did not arrive, although they still exist and have not been replaced.
func (r *reading) explainMissing(ctx context.Context, client *envd.Client) (unreadable []int, err error) {
	var names []string
	for place, i := range r.asked[:r.done] {
		if r.types[place] == 0 || r.cut && place == r.done-1 {
			names = append(names, r.entries[i].Path)
		}
	}
	if len(names) == 0 && r.code == tarFailed {
		return nil, fmt.Errorf("%w of %.200q or of a file near it", ErrIncomplete, r.entries[r.asked[r.done-1]].Path)
	}
	var cutErr error
	err = Stat(ctx, client, names, func(now Entry) {
		place := r.places[now.Path]
		switch unchanged := now.Stamp == r.entries[r.asked[place]].Stamp; {
		case r.types[place] == 0 && (unchanged || !now.Readable):
			unreadable = append(unreadable, r.asked[place])
		case unchanged:
			cutErr = fmt.Errorf("reading %.200q from the sandbox's archive: %w", now.Path, io.ErrUnexpectedEOF)
		}
	})
	return unreadable, errors.Join(err, cutErr)
}

func (r *reading) archives(output io.Reader) error {
	stream := bufio.NewReaderSize(output, 64<<10)
	for padding := 0; padding < maxPaddingBlocks; padding++ {
		block, err := stream.Peek(blockBytes)
		r.began = r.began || len(block) > 0
		switch {
		case len(block) == 0 && errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("the sandbox's archive was cut short: %w", err)
		case bytes.Count(block, []byte{0}) == blockBytes:
			_, _ = stream.Discard(blockBytes) // The block is in the buffer, so this cannot fail.
		default:
			if err := r.archive(tar.NewReader(stream)); err != nil || r.cut {
				return err
			}
			padding = 0
		}
	}
	return errors.New("the sandbox's archive ends in endless padding")
}

func (r *reading) archive(archive *tar.Reader) error {
	for !r.cut {
		sent, err := archive.Next()
		if err == io.EOF { // A wrapped io.EOF is a broken connection.
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading the sandbox's archive: %w", err)
		}
		content := &paddedReader{from: archive}
		if err := r.receive(sent, content); err != nil {
			return err
		}
		if content.left > 0 {
			if _, err := io.Copy(io.Discard, content); err != nil {
				return err
			}
		}
		r.cut = content.cut
	}
	return nil
}

func (r *reading) receive(sent *tar.Header, content *paddedReader) error {
	header := Plain(sent)
	place, asked := r.places[header.Name]
	if !asked || place < r.done {
		return fmt.Errorf("the sandbox sent %.200q, which was not asked for", sent.Name)
	}
	if err := r.tally.Add(header.Name, sent.Size); err != nil {
		return err
	}
	switch r.done = place + 1; header.Typeflag {
	case tar.TypeLink:
		if target, asked := r.places[header.Linkname]; !asked || r.types[target] != tar.TypeReg && r.types[target] != tar.TypeSymlink {
			return fmt.Errorf("the sandbox sent %.200q as a hard link to a file that it did not send", sent.Name)
		}
	case tar.TypeReg, tar.TypeDir, tar.TypeSymlink:
	default:
		return nil
	}
	r.types[place], content.left = header.Typeflag, header.Size
	return r.visit(r.asked[place], header, content)
}

// paddedReader gives zeros in place of what is missing at the end of an archive.
type paddedReader struct {
	from io.Reader
	left int64
	cut  bool
}

func (p *paddedReader) Read(buffer []byte) (n int, err error) {
	if p.left == 0 {
		return 0, io.EOF
	}
	if p.cut {
		n = int(min(int64(len(buffer)), p.left))
		clear(buffer[:n])
	} else if n, err = p.from.Read(buffer); err == io.ErrUnexpectedEOF { //nolint:errorlint // A wrapped one is a broken connection.
		p.cut, err = true, nil
	}
	p.left -= int64(n)
	return n, err
}

// Plain copies the parts of a header that a workspace needs, and makes the names absolute. It drops the owner and set-ID bits.
// It does not clean or check the names.
func Plain(header *tar.Header) *tar.Header {
	plain := &tar.Header{
		Typeflag: header.Typeflag,
		Name:     "/" + strings.TrimSuffix(header.Name, "/"),
		Mode:     header.Mode & 0o1777,
		ModTime:  header.ModTime.Truncate(time.Second),
	}
	switch header.Typeflag {
	case tar.TypeReg:
		plain.Size = header.Size
	case tar.TypeSymlink:
		plain.Linkname = header.Linkname
	case tar.TypeLink:
		plain.Linkname = "/" + header.Linkname
	}
	return plain
}
