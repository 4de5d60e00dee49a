package proc

import (
	"errors"
	"os"
	"syscall"
)

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked by another process")

// TryLock locks a file until the result is closed or the process ends.
func TryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, err
}
