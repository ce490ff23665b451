// Package storefile reads and writes the file that holds a copy of the store.
//
// Read returns all that Write was given, or an error: never a part. A file of a later version is refused.
// The file is lines of ASCII: a signature with the version, the Header, each Entry, and the SHA-256 of those lines.
// Seal wraps such a file so that nothing but its Label can be read without the key file.
package storefile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	signature = "slipway-store-export "
	version   = 1
	sumMark   = "sha256 "

	maxLine = 16 << 20
	// maxSize is room for etcd's default quota of 2 GiB, in base64.
	maxSize = 3 << 30
)

// The errors that callers tell apart, with errors.Is.
var (
	ErrForeign = errors.New("it was not written by `ckecli store export`")
	ErrDamaged = errors.New("it is damaged")
)

var errTooLarge = fmt.Errorf("an export holds at most %d GiB, in lines of at most %d MiB", maxSize>>30, maxLine>>20)

// Header says where a copy came from.
type Header struct {
	Time time.Time `json:"time"`
	// Slipway is the version of the program that made the copy.
	Slipway string `json:"slipway"`
	Source  string `json:"source"`
	// Revision is the one revision of the source at which all entries were read.
	Revision int64 `json:"revision"`
	// Retired means that the source was out of use by then.
	Retired bool `json:"retired,omitempty"`
	// KeyFile is where the source kept its sealing key, and Key the content of that file, if it was asked for.
	KeyFile string `json:"key_file,omitempty"`
	Key     []byte `json:"key,omitempty"`
}

// Entry is one key, without the store's prefix. Its numbers are the source's.
type Entry struct {
	Key            []byte `json:"key"`
	Value          []byte `json:"value"`
	CreateRevision int64  `json:"create_revision"`
	ModRevision    int64  `json:"mod_revision"`
	Version        int64  `json:"version"`
}

// Copy is the content of a file.
type Copy struct {
	Header
	// Entries are in the order of their keys.
	Entries []Entry
}

// Write writes a copy, unless Read would refuse it for its size.
func Write(w io.Writer, c *Copy) error {
	buffered, sum := bufio.NewWriterSize(w, 256<<10), sha256.New()
	summed := io.MultiWriter(sum, buffered)
	var size int64
	writeLine := func(line []byte, err error) error {
		if err != nil {
			return err
		}
		if size += int64(len(line)); size > maxSize || len(line)+len("\r\n") > maxLine {
			return errTooLarge
		}
		_, err = summed.Write(append(line, '\n'))
		return err
	}
	if err := errors.Join(writeLine(fmt.Append(nil, signature, version), nil), writeLine(json.Marshal(c.Header))); err != nil {
		return err
	}
	for _, e := range c.Entries {
		if err := writeLine(json.Marshal(e)); err != nil {
			return err
		}
	}
	_, _ = fmt.Fprintf(buffered, "%s%x\n", sumMark, sum.Sum(nil)) // Flush reports a failure.
	return buffered.Flush()
}

// Read reads and checks a whole file. It accepts one that a Windows shell has given CRLF, a BOM or UTF-16.
func Read(r io.Reader) (*Copy, error) {
	text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 256<<10)
	start, err := text.Peek(len(signature))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(start) == 0:
		return nil, fmt.Errorf("it is empty, so %w", ErrForeign)
	case string(start) != signature:
		return nil, ErrForeign
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	c, err := readLines(lines)
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, errTooLarge
	} else if lines.Err() != nil {
		return nil, lines.Err()
	}
	return c, err
}

func readLines(lines *bufio.Scanner) (*Copy, error) {
	var c Copy
	var size int64
	sum := sha256.New()
	for number := 1; lines.Scan(); number++ {
		line := lines.Bytes()
		if size += int64(len(line)); size > maxSize {
			return nil, errTooLarge
		}
		var err error
		switch {
		case number == 1:
			var found int
			if found, err = strconv.Atoi(string(line[len(signature):])); err == nil && found > version {
				return nil, fmt.Errorf("it has version %d, and this Slipway knows only %d; use a newer Slipway", found, version)
			}
		case number == 2:
			err = json.Unmarshal(line, &c.Header)
		case !bytes.HasPrefix(line, []byte(sumMark)):
			err = c.add(line)
		case string(line) != fmt.Sprintf("%s%x", sumMark, sum.Sum(nil)):
			return nil, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
		case hasText(lines):
			return nil, fmt.Errorf("%w: it goes on after its checksum", ErrDamaged)
		default:
			return &c, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%w: line %d is cut short or garbled", ErrDamaged, number)
		}
		_, _ = sum.Write(line) // A hash takes all.
		_, _ = sum.Write([]byte{'\n'})
	}
	return nil, fmt.Errorf("%w: it is cut short before its checksum", ErrDamaged)
}

func (c *Copy) add(line []byte) error {
	var e Entry
	if err := json.Unmarshal(line, &e); err != nil {
		return err
	}
	if len(e.Key) == 0 || len(c.Entries) > 0 && bytes.Compare(c.Entries[len(c.Entries)-1].Key, e.Key) >= 0 {
		return errors.New("the key is out of order")
	}
	c.Entries = append(c.Entries, e)
	return nil
}

func hasText(lines *bufio.Scanner) bool {
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) > 0 {
			return true
		}
	}
	return false
}
