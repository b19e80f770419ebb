package run

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// recordFile holds a whole record from the start, so that a kill cannot leave it empty. Its space is taken before the
// launch, so that a disk that fills up while the task runs cannot cost us the record. Nil stands for no file.
type recordFile struct {
	file     *os.File
	reserved int
	// isStream is true of a pipe, a terminal or one of our own streams. It gets the last record alone.
	isStream bool
}

// store starts a record's file in the state folder.
func store(dir *state.Dir, record *Record, entries int64) (*recordFile, error) {
	file, err := os.OpenFile(dir.Path(state.Records, record.ID+".json"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	stored := &recordFile{file: file}
	// The lock keeps the record of a long task from being pruned while it runs.
	if err := errors.Join(sys.Share(file), stored.reserve(record, entries)); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return stored, nil
}

// openRecordFile starts the file that --record names.
func openRecordFile(path string, record *Record) (_ *recordFile, err error) {
	if path == "" {
		return nil, nil
	}
	_, missing := os.Lstat(path)
	opened, mode := &recordFile{isStream: isStream(path)}, os.O_TRUNC
	if opened.isStream {
		mode = os.O_APPEND
	}
	if opened.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666); err != nil {
		return nil, cannotWriteRecord(err)
	}
	if err = opened.reserve(record, 0); err == nil && missing != nil {
		err = inheritOwner(path)
	}
	return opened, cannotWriteRecord(err)
}

func cannotWriteRecord(err error) error {
	if err == nil {
		return nil
	}
	return verdict.BadUsage("cannot write --record: "+err.Error(), "name a file in a folder that exists, and has room")
}

func isStream(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (!info.Mode().IsRegular() ||
		slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(own *os.File) bool {
			stream, _ := own.Stat() // one that is closed is the same as no file
			return os.SameFile(info, stream)
		}))
}

// reserve writes the record as it stands, with room for this many artifacts and connections.
func (f *recordFile) reserve(record *Record, entries int64) error {
	const fixedRoom, roomPerEntry, mostRoom = 48 << 10, 512, 8 << 20
	if f == nil || f.isStream {
		return nil
	}
	f.reserved = int(min(fixedRoom+roomPerEntry*entries, mostRoom))
	data, err := document.JSON(record)
	if err != nil {
		return err
	}
	room := spec.Size(f.reserved)
	if err := f.overwrite(data); err != nil {
		return fmt.Errorf("%w, and the record needs room for %s", err, room)
	}
	return nil
}

// overwrite pads with spaces, so that the file is valid JSON whatever was there before.
func (f *recordFile) overwrite(data []byte) error {
	_, err := f.file.WriteAt(append(data, bytes.Repeat([]byte{' '}, max(0, f.reserved-len(data)))...), 0)
	if err != nil {
		f.reserved = 0 // the refusal that follows may still fit
	}
	return err
}

// finish writes the final record, and closes the file.
func (f *recordFile) finish(record *Record) (err error) {
	if f == nil {
		return nil
	}
	defer func() { err = errors.Join(err, f.file.Close()) }()
	data, err := document.JSON(record)
	if err != nil {
		return err
	}
	if f.isStream {
		_, err = f.file.Write(data)
		return err
	}
	if err := f.overwrite(data); err != nil {
		return err
	}
	return f.file.Truncate(int64(len(data)))
}
