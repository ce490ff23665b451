// Package etcdfolder reads and carries the data folder of an etcd member, whether or not etcd runs.
//
// It never writes to a folder that it reads. It uses no package of etcd's, since it is part of cke-node.
package etcdfolder

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// The parts of a data folder.
const (
	LogDir   = "member/wal"
	SnapDir  = "member/snap"
	Database = SnapDir + "/db"
)

// Summary says whose a folder is, and how far its log goes.
type Summary struct {
	ClusterID uint64 `json:"cluster_id"`
	MemberID  uint64 `json:"member_id"`
	// Term and Index are those of the log's last entry.
	Term         uint64 `json:"term"`
	Index        uint64 `json:"index"`
	DatabaseSize int64  `json:"database_size"`
}

// The kinds of record in a log, and the largest that is believed.
const (
	metadataRecord = 1
	entryRecord    = 2
	snapshotRecord = 5
	maxRecord      = 64 << 20
)

// Summarize reads no more of the log than it takes to find its end.
func Summarize(dir string) (s Summary, err error) {
	db, err := os.Stat(filepath.Join(dir, Database))
	if err != nil {
		return s, err
	}
	logs, err := filesIn(dir, LogDir, ".wal")
	if err != nil {
		return s, err
	}
	// The newest file may have no entry yet.
	for i := len(logs) - 1; i >= 0 && s.Index == 0; i-- {
		if err := s.read(filepath.Join(dir, logs[i])); err != nil {
			return Summary{}, err
		}
	}
	if s.MemberID == 0 {
		return Summary{}, fmt.Errorf("%s holds no log that can be read", filepath.Join(dir, LogDir))
	}
	s.DatabaseSize = db.Size()
	return s, nil
}

// read stops without complaint at a record that is not whole, since a crash leaves one.
func (s *Summary) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for log := bufio.NewReaderSize(file, 256<<10); ; {
		record, err := nextRecord(log)
		if record == nil {
			return err
		}
		kind, content := decode(record)
		switch numbers, _ := decode(content); {
		case kind[1] == metadataRecord:
			s.MemberID, s.ClusterID = numbers[1], numbers[2]
		case kind[1] == entryRecord && numbers[3] > 0:
			s.Term, s.Index = numbers[2], numbers[3]
		case kind[1] == snapshotRecord && numbers[1] > s.Index:
			s.Term, s.Index = numbers[2], numbers[1]
		}
	}
}

// nextRecord returns nil at the log's end. A frame begins with the record's length, whose top byte gives the padding.
func nextRecord(log io.Reader) ([]byte, error) {
	var frame uint64
	err := binary.Read(log, binary.LittleEndian, &frame)
	length, padding := frame&(1<<56-1), frame>>56&7
	if err == nil && length > 0 && length <= maxRecord {
		record := make([]byte, length+padding)
		if _, err = io.ReadFull(log, record); err == nil {
			return record[:length], nil
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return nil, err
}

// decode returns a protocol buffer's numbers in the fields 1 to 3, and its last field of bytes.
func decode(message []byte) (numbers [4]uint64, content []byte) {
	const numberType, bytesType = 0, 2
	for len(message) > 0 {
		tag, tagSize := binary.Uvarint(message)
		if tagSize <= 0 {
			break
		}
		value, size := binary.Uvarint(message[tagSize:])
		if size <= 0 {
			break
		}
		message = message[tagSize+size:]
		switch field := tag >> 3; {
		case tag&7 == numberType && field < uint64(len(numbers)):
			numbers[field] = value
		case tag&7 == bytesType && value <= uint64(len(message)):
			content, message = message[:value], message[value:]
		default:
			return numbers, content
		}
	}
	return numbers, content
}

// filesIn returns sorted paths that begin with part.
func filesIn(dir, part, suffix string) (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(dir, part))
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), suffix) {
			paths = append(paths, part+"/"+e.Name())
		}
	}
	return paths, err
}
