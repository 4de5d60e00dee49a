// Package proc runs the sandbox's child processes: with a clean environment, a
// log file each, and no life beyond their parent's.
package proc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Spec describes a process.
type Spec struct {
	Path string
	Args []string
	// Env is its whole environment.
	Env []string
	// Log is the file to which its output is appended.
	Log string
}

// Process is a started child.
type Process struct {
	spec Spec
	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts a process in a group of its own, so that Ctrl-C reaches only the parent.
func Start(spec Spec) (*Process, error) {
	if err := os.MkdirAll(filepath.Dir(spec.Log), 0o700); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{spec: spec, cmd: exec.Command(spec.Path, spec.Args...), done: make(chan struct{})}
	// A nil Env would inherit the parent's, credentials included.
	p.cmd.Env = append([]string{}, spec.Env...)
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, attributes()
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		forking.RLock()
		err := p.cmd.Start()
		forking.RUnlock()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // Failure reports the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID is the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the process at once and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process is gone.
	<-p.done
}

// Stop asks the process to end, and kills it after the grace period.
func (p *Process) Stop(grace time.Duration) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(grace):
		p.Kill()
	}
}

// Failure is nil while the process runs, and afterwards shows the end of its log.
func (p *Process) Failure() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s ended (%s); %s", filepath.Base(p.spec.Path), p.cmd.ProcessState, Tail(p.spec.Log))
	default:
		return nil
	}
}

// Tail quotes the end of a log file for an error message.
func Tail(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s ends with:\n%s", path, log[max(0, len(log)-2000):])
}

// Await polls until check passes. It gives up when ctx or one of the processes ends.
func Await(ctx context.Context, check func() error, processes ...*Process) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		for _, p := range processes {
			if failure := p.Failure(); failure != nil {
				return failure
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one between the choice and the child's bind.
const firstPort, portCount = 12000, 18000

var (
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int64
	// forking keeps a new child from holding a probe's socket open until its exec.
	forking sync.RWMutex
)

// FreeAddresses returns loopback addresses for children that cannot choose their own port.
func FreeAddresses(count int) ([]string, error) {
	var addresses []string
	for range portCount {
		if len(addresses) == count {
			return addresses, nil
		}
		address := "127.0.0.1:" + strconv.Itoa(firstPort+(portOffset+int(portsTried.Add(1)))%portCount)
		if probe(address) == nil {
			addresses = append(addresses, address)
		}
	}
	return nil, errors.New("no free port on 127.0.0.1")
}

func probe(address string) error {
	forking.Lock()
	defer forking.Unlock()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// Dial succeeds once a child listens on the address.
func Dial(address string) error {
	connection, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return connection.Close()
}
