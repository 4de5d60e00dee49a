// Package pack compresses events and table items, and expands them within a limit.
package pack

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"sync"
)

// ErrTooLarge marks input that expands past the caller's limit.
var ErrTooLarge = errors.New("expands past the limit")

// A gzip writer holds about a megabyte of state, so writers are reused.
var writers = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// Compress returns data in gzip format.
func Compress(data []byte) []byte {
	var out bytes.Buffer
	writer := writers.Get().(*gzip.Writer)
	defer writers.Put(writer)
	writer.Reset(&out)
	// Writing to a buffer cannot fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return out.Bytes()
}

// Expand reverses Compress, and stops reading once the result passes limit.
func Expand(packed []byte, limit int) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if len(data) > limit {
		return nil, ErrTooLarge
	}
	return data, err
}
